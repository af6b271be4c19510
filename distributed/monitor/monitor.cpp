#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/nvml.h>
#include <tandem/core/internal/wait_meter.h>
#include <tandem/core/memory.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/monitor.h>

namespace tandem::dist {
namespace {

using namespace detail;

/// Asks NVML now and then, from a thread of its own, since an answer can take milliseconds.
class UtilizationSampler {
 public:
  explicit UtilizationSampler(Device device) {
    if (device.is_cpu()) return;

    if (const std::optional<nvml::Gpu> gpu = nvml::Gpu::at_bus_id(gpu_info(device).bus_id)) {
      thread_ = std::thread([this, gpu = *gpu] { run(gpu); });
    }
  }

  ~UtilizationSampler() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    lock.unlock();

    stop_requested_.notify_one();
    if (thread_.joinable()) thread_.join();
  }

  /// Nothing after a run too short for a sample.
  std::optional<double> mean() {
    const std::lock_guard lock(mutex_);
    return count_ > 0 ? std::optional(sum_ / count_) : std::nullopt;
  }

 private:
  void run(const nvml::Gpu& gpu) {
    constexpr std::chrono::milliseconds period(500);
    std::unique_lock lock(mutex_);

    while (!stop_requested_.wait_for(lock, period, [&] { return stopping_; })) {
      if (const std::optional<double> busy = gpu.utilization()) {
        sum_ += *busy;
        count_ += 1;
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  double sum_ = 0;
  int64_t count_ = 0;
  std::thread thread_;
};

/// What the ranks tell each other.
struct Figures {
  int64_t steps;
  int64_t samples;
  int64_t peak_bytes;
  double seconds;
  double data_seconds;
  double others_seconds;
  double utilization;  ///< Negative if unknown.
};

RankSummary summary_of(const std::string& device, const Figures& figures, bool has_times) {
  RankSummary rank = {.device = device, .samples = figures.samples, .peak_bytes = figures.peak_bytes};
  if (figures.utilization >= 0) rank.utilization = figures.utilization;
  if (!has_times) return rank;

  // Sampled waits are estimates, and could add up to more than the whole.
  rank.others_seconds = std::clamp(figures.others_seconds, 0.0, figures.seconds);
  rank.data_seconds = std::clamp(figures.data_seconds, 0.0, figures.seconds - rank.others_seconds);
  rank.compute_seconds = figures.seconds - rank.others_seconds - rank.data_seconds;
  return rank;
}

Summary summary_of(const std::vector<std::string>& devices, const std::vector<Figures>& figures) {
  Summary summary = {.steps = figures[0].steps, .simulated = std::ranges::any_of(devices, is_simulated)};
  if (!summary.simulated) summary.seconds = figures[0].seconds;

  for (size_t rank = 0; rank < devices.size(); ++rank) {
    summary.ranks.push_back(summary_of(devices[rank], figures[rank], !summary.simulated));
  }

  summary.pace_setter =
      std::ranges::min_element(summary.ranks, {}, &RankSummary::others_seconds) - summary.ranks.begin();
  return summary;
}

/// Returns the group once all its ranks and their devices are idle.
const Group& settled(const Group& group) {
  synchronize(group.device());
  group.barrier();
  return group;
}

}  // namespace

struct Monitor::State {
  explicit State(const Group& ranks)
      : sampler(ranks.device()), group(settled(ranks)), waits(ranks.device()) {}

  UtilizationSampler sampler;  ///< First, since starting NVML takes longer on some ranks than on others.
  Group group;
  WaitMeter waits;
  double started_at = steady_seconds();
  int64_t steps = 0;
  int64_t samples = 0;
  std::string team;
};

Monitor::Monitor(const Group& group) : state_(std::make_unique<State>(group)) {}

Monitor::Monitor(const Group& group, const Group& team) : Monitor(group) {
  state_->team = team.name();
}

Monitor::Monitor(Monitor&&) noexcept = default;
Monitor::~Monitor() = default;

void Monitor::step(int64_t samples) {
  const Device device = state_->group.device();
  if (samples < 0) fail("Monitor::step: the number of samples is ", samples, ", which is negative");
  if (device.is_cuda() && backend(device).runtime.is_capturing()) {
    fail("Monitor::step: a replay would not count; call it after the captured step, not inside it");
  }

  state_->steps += 1;
  state_->samples += samples;
  state_->waits.next_step();
}

Summary Monitor::summary() const {
  const Group& group = state_->group;
  const Device device = group.device();

  Figures mine = {.steps = state_->steps,
                  .samples = state_->samples,
                  .peak_bytes = memory_stats(device).peak_bytes_in_use,
                  .data_seconds = state_->waits.seconds(Awaited::data),
                  .others_seconds = state_->waits.seconds(Awaited::ranks),
                  .utilization = state_->sampler.mean().value_or(-1)};

  // A rank that finishes early waits here.
  const double finished_at = steady_seconds();
  group.barrier();
  const double now = steady_seconds();

  mine.seconds = now - state_->started_at;
  if (group.size() > 1) mine.others_seconds += now - finished_at;

  std::vector<Figures> figures(group.size());
  group.impl().all_gather_bytes("Monitor::summary", figures.data(), &mine, sizeof mine);

  const std::string name = device.is_cpu() ? "cpu" : text(device, " ", device_name(device));
  Summary summary = summary_of(group.impl().all_gather_text("Monitor::summary", name), figures);

  const std::vector<std::string> teams = group.impl().all_gather_text("Monitor::summary", state_->team);
  for (int rank = 0; rank < group.size(); ++rank) {
    summary.ranks[rank].team = teams[rank];
  }
  return summary;
}

}  // namespace tandem::dist
