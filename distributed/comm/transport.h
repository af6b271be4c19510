#pragma once

#include <functional>

#include <tandem/core/internal/runtime.h>
#include <tandem/distributed/comm/call.h>

namespace tandem::detail {

class Transport;

/// A call that was started. The default one has nothing to wait for.
struct Handle {
  Transport* transport = nullptr;
  int64_t number = 0;  ///< Among that transport's calls, from 1.
};

enum class CallMode {
  overlapped,  ///< The caller goes on with other work, and waits later.
  blocking,    ///< The caller waits at once.
  checked,     ///< Blocking, and compared with the other ranks' calls even where that costs a wait.
};

/// A call, with the tensors that own its memory. `output` is undefined for a send, `input` for a receive,
/// and both for plain bytes on the host and for an exchange, whose lists last only until `start` returns.
struct Request {
  Work work;
  CallMode mode;
  Device device = {};
  Tensor output = {};
  Tensor input = {};
};

inline Request request_for(const Call& call, std::shared_ptr<const Team> team, CallMode mode,
                           const Tensor& output, const Tensor& input) {
  return {{call, std::move(team), data_of(input), data_of(output)},
          mode,
          (input.defined() ? input : output).device(),
          output,
          input};
}

/// A way for calls to travel between ranks. It runs those of all groups in the order of their start, each
/// under the deadline. One thread at a time uses it.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Whether it can take the team's calls on memory of `device`. All members must answer alike.
  virtual bool carries(const Team& team, Device device) const = 0;

  /// Prepares for a new team of two or more. All of its members call it.
  virtual void connect(const std::shared_ptr<const Team>&) {}

  /// The call sees what the device has queued so far. Its tensors are kept until it has been waited for.
  virtual Handle start(Request request) = 0;

  /// Finishes that call and those before it, and waits for no later one.
  virtual void wait(int64_t number) = 0;
  virtual void wait_for_all() = 0;

  /// Whether a graph can record its calls.
  virtual bool can_capture() const = 0;

  /// See `capture_with_collectives`.
  virtual std::unique_ptr<Graph> capture(Device device, const std::function<void()>& work) = 0;

  /// At exit.
  virtual void shut_down(bool /*is_normal_end*/) noexcept {}
};

}  // namespace tandem::detail
