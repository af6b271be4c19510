#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <tandem/distributed/group.h>

namespace tandem::dist {

/// Where one rank's time went. On a GPU, a wait counts only while the GPU has nothing else to do.
struct RankSummary {
  std::string device;  ///< "cuda:0 NVIDIA H100"
  int64_t samples = 0;

  double compute_seconds = 0;  ///< All that is not waiting.
  double data_seconds = 0;     ///< Waiting for a Loader.
  double others_seconds = 0;   ///< Waiting for other ranks, and for transfers to and from them.

  int64_t peak_bytes = 0;                  ///< Of tensors on the device, since the process started.
  std::optional<double> utilization = {};  ///< From NVML: the part of the time in which a kernel ran.

  std::string team = {};  ///< Its name, if the Monitor was given a team.
};

struct Summary {
  int64_t steps = 0;
  double seconds = 0;
  std::vector<RankSummary> ranks;

  int pace_setter = 0;     ///< The rank that waits least for the others.
  bool simulated = false;  ///< The GPUs are, so there are no times and no pace.
};

/// A table, a sentence on what sets the pace, and a better division of the ranks among the teams if there is
/// one.
std::string to_string(const Summary& summary);

/// An object with the fields above, `utilization` and `team` only where they are known, and that division as
/// `proposal`. A simulated run's has no times.
std::string json_text(const Summary& summary);

/// Watches a training loop on the thread that makes it. A process can have one at a time.
///
///   dist::Monitor monitor(world);
///   for (const data::Batch& batch : loader) {
///     step(batch);
///     monitor.step(batch.size());
///   }
///   const dist::Summary summary = monitor.summary();
class Monitor {
 public:
  /// Collective. The clock starts when all ranks are here.
  explicit Monitor(const Group& group);

  /// For teams that train different models. `team` is this rank's.
  Monitor(const Group& group, const Group& team);

  Monitor(Monitor&&) noexcept;
  ~Monitor();

  /// Ends a step in which this rank trained on `samples`. It neither communicates nor waits for the device.
  ///
  /// The shares in the summary are of the sum over the ranks. So in a pipeline, whose stages see the same
  /// samples, let one stage count them, and give the others 0.
  void step(int64_t samples);

  /// Collective, and waits for the device. All ranks get the same.
  Summary summary() const;

 private:
  struct State;
  detail::UniqueState<State> state_;
};

}  // namespace tandem::dist
