#pragma once

#include <list>
#include <optional>

#include <tandem/distributed/comm/nccl/communicators.h>

namespace tandem::detail {

/// NCCL's kernels wait for their peers for ever. This thread aborts them when a peer has failed, when NCCL
/// reports an error, or when the oldest unfinished call has made no progress for the length of the deadline.
class Watchdog {
 public:
  Watchdog(const NcclSetup& setup, Communicators& communicators);

  /// Watches what is on `stream` so far, in the name of `call`. Not under capture.
  void watch(const Call& call, const std::shared_ptr<const Team>& team, cudaStream_t stream, double seconds);

  /// Ends the thread, once every watched call has finished or been aborted.
  void stop();

 private:
  struct Watched {
    cudaEvent_t done = nullptr;
    Call call;
    std::shared_ptr<const Team> team;
    double seconds = 0;
    std::optional<Deadline> deadline;  ///< Runs from when it is the oldest.
  };

  void run();
  const Watched* oldest_unfinished();
  void inspect(const Watched& oldest);

  void post(const std::string& awaited_call);
  std::string blame(const Watched& late);

  const NcclSetup setup_;
  Communicators& communicators_;
  std::string posted_;

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::list<Watched> unfinished_;
  std::list<Watched> spare_;  ///< Nodes move between the two lists, so a steady step allocates nothing.
  std::thread thread_;
};

}  // namespace tandem::detail
