#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include <tandem/distributed/comm/host/collectives.h>
#include <tandem/distributed/comm/transport.h>

namespace tandem::detail {

/// Runs large overlapped calls on the process's one communication thread, and leaves the others to the thread
/// that waits for them. Tensors on a GPU go through the host. It is never destroyed, since its thread may be
/// waiting for a peer when the process exits.
class HostTransport final : public Transport {
 public:
  explicit HostTransport(Mesh& mesh) : mesh_(mesh), collectives_(mesh) {}

  bool carries(const Team&, Device) const override { return true; }
  Handle start(Request request) override;

  /// A call that fails takes all other unfinished ones with it: waiting for any of them throws its error.
  void wait(int64_t number) override;
  void wait_for_all() override;

  bool can_capture() const override { return false; }
  std::unique_ptr<Graph> capture(Device device, const std::function<void()>& work) override;

  /// Waits for all calls, and lends the collectives to the calling thread until the next one starts.
  HostCollectives& when_idle();

 private:
  /// Only the calling thread makes and drops the tensors. It moves without throwing, so the lists that `work`
  /// points to stay in place.
  struct Pending {
    Work work;
    Tensor output;
    Tensor host_output = {};
    Tensor host_input = {};

    // Of an exchange.
    PooledVector<Parcel> receives = {};
    PooledVector<Parcel> host_receives = {};
    PooledVector<Parcel> host_sends = {};
  };
  static_assert(std::is_nothrow_move_constructible_v<PooledVector<Parcel>> &&
                std::is_nothrow_move_constructible_v<Tensor>);

  static Pending stage(const Request& request);
  static void unstage(const Pending& call);

  bool is_worth_a_thread(const Request& request) const;
  void run_in_background();
  void run_next(std::unique_lock<std::mutex>& lock);
  void finish(int64_t number);
  void release(int64_t number);

  Mesh& mesh_;
  HostCollectives collectives_;
  bool has_thread_ = false;

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable work_done_;
  std::vector<Pending> pending_;  ///< The calls after `released_`.
  bool running_ = false;

  // The number of the last call that was:
  int64_t started_ = 0;
  int64_t overlapped_ = 0;
  int64_t awaited_ = 0;
  int64_t finished_ = 0;
  int64_t released_ = 0;
  int64_t dropped_ = 0;

  int64_t failed_ = 0;  ///< The call whose error is yet to be thrown, if any.
  std::exception_ptr error_;
};

}  // namespace tandem::detail
