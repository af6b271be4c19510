#include "program.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <tandem/core/factories.h>
#include <tandem/core/random.h>
#include <tandem/core/settings.h>
#include <tandem/distributed/init.h>

#include "activity.h"

namespace tandem::examples {
namespace {

dist::DeviceKind device_named(const std::string& name) {
  if (name == "cpu") return dist::DeviceKind::cpu;
  return name == "cuda" ? dist::DeviceKind::cuda : dist::DeviceKind::automatic;
}

dist::Transport transport_named(const std::string& name) {
  if (name == "gloo") return dist::Transport::gloo;
  return name == "nccl" ? dist::Transport::nccl : dist::Transport::automatic;
}

Precision precision_named(const std::string& name) {
  if (name == "tf32") return Precision::tf32;
  return name == "bf16" ? Precision::bfloat16 : Precision::float32;
}

Report describe(const dist::Group& world, const CommonSettings& settings) {
  Report report;
  report.set("device", world.device().is_cuda() ? "cuda" : "cpu");
  report.set("device_name", device_name(world.device()));
  report.set("ranks", world.size());
  report.set("threads", num_threads());
  report.set("precision", settings.precision);
  return report;
}

int64_t own_part(const dist::Group& world, const std::vector<int64_t>& parts) {
  if (parts.empty()) return 1;
  if (std::ssize(parts) == world.size()) return parts[world.rank()];

  throw Error("--parts needs one number for each rank, which makes " + std::to_string(world.size()) +
              ", but has " + std::to_string(parts.size()));
}

/// 0 leaves it to dist::init.
int ranks_to_start(const CommonSettings& settings) {
  // A launcher's world overrides the program's default number of ranks.
  if (dist::has_launcher() && !settings.ranks_were_given) return 0;
  if (settings.ranks > 0 || settings.least_ranks == 0) return static_cast<int>(settings.ranks);

  const int gpus = settings.device == "cpu" ? 0 : cuda_device_count();
  return std::max(gpus, static_cast<int>(settings.least_ranks));
}

dist::Group start_ranks(const CommonSettings& settings) {
  return dist::init({.ranks = ranks_to_start(settings),
                     .device = device_named(settings.device),
                     .transport = transport_named(settings.transport),
                     .threads = static_cast<int>(settings.threads)});
}

void flush_results() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  throw Error(std::string("cannot write the results to standard output: ") + std::strerror(errno));
}

}  // namespace

bool CommonSettings::lets_change(const std::string& name) const {
  return std::ranges::count(may_change, name) > 0;
}

Shard CommonSettings::shard(const dist::Group& team) const {
  if (parts.empty()) return team.shard();

  const std::vector<int64_t> team_parts = team.all_gather(tensor<int64_t>({own_part})).to_vector<int64_t>();
  return team.shard({team_parts.begin(), team_parts.end()});
}

int run_job(CommonSettings& settings, const Job& job) {
  try {
    const dist::Group world = start_ranks(settings);
    settings.own_part = own_part(world, settings.parts);
    manual_seed(settings.seed);
    set_precision(precision_named(settings.precision));

    if (world.rank() == 0) {
      std::fprintf(stderr, "%d rank%s on %s (%s)\n", world.size(), world.size() == 1 ? "" : "s",
                   world.device().is_cuda() ? "cuda" : "cpu", device_name(world.device()).c_str());
    }

    Report report = describe(world, settings);
    if (world.rank() == 0 && !settings.logdir.empty()) report.plot_into(settings.logdir);

    try {
      job(world, report);
    } catch (const Stopped& stopped) {
      report.set("stopped", true);
      report.set("steps", stopped.steps);
    }
    report.plot_results();

    if (world.rank() == 0 && !settings.report.empty()) write_file(settings.report, report.json());
    flush_results();
    return 0;
  } catch (const OutOfMemory& error) {
    return dist::report_failure(OutOfMemory(std::string("while ") + activity.load() + ": " + error.what()));
  } catch (const std::exception& error) {
    return dist::report_failure(error);
  }
}

}  // namespace tandem::examples
