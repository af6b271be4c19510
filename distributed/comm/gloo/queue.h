#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include <tandem/distributed/comm/gloo/collectives.h>

namespace tandem::detail {

/// Runs started calls in order, on the process's one communication thread. Tensors on a GPU go through the
/// host. It is never destroyed, since its thread may be waiting for a peer when the process exits.
class GlooQueue {
 public:
  explicit GlooQueue(HostCollectives& collectives) : collectives_(collectives) {}

  /// `output` is undefined for a send, and `input` for a receive. With `overlap` false, the call is left for
  /// `join` to run on the calling thread.
  void start(Work work, const Tensor& output, const Tensor& input, bool overlap);

  /// Finishes all started calls. If one fails, it throws that error and drops those after it.
  void join();

 private:
  /// The tensors of a started call. Only the calling thread touches them.
  struct Held {
    Tensor output;
    Tensor host_output;
    Tensor host_input;
  };

  void run_in_background();
  void run_waiting_calls(std::unique_lock<std::mutex>& lock);

  HostCollectives& collectives_;
  std::vector<Held> held_;
  bool has_thread_ = false;

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable work_done_;
  std::vector<Work> started_;
  size_t next_ = 0;
  bool running_ = false;
  std::exception_ptr error_;
};

}  // namespace tandem::detail
