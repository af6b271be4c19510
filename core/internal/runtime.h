#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include <tandem/core/tensor.h>

namespace tandem::detail {

class CachingAllocator;

/// Work that was recorded once and can be queued again and again. It owns the memory that the work allocated.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() = 0;

  static inline std::atomic<uint64_t> launches = 0;  ///< Of all graphs.
};

/// Values on their way to the host, in order with a device's work. Only its destructor ever waits for them.
class Download {
 public:
  virtual ~Download() = default;

  /// `source` is contiguous. The values of the start before must have arrived.
  virtual void start(const Tensor& source) = 0;

  /// Undefined until they have arrived.
  virtual Tensor values() = 0;
};

/// A device's memory and its one ordered queue of work. On the CPU all work is done when its call returns.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual std::string name() = 0;
  virtual CachingAllocator& allocator() = 0;

  /// Copies between contiguous tensors of one size in bytes, at least one of which is on this device.
  /// To the host: waits, like `synchronize`. From pageable memory: returns once the source may be changed.
  /// From pinned memory: only queues the copy, and keeps the source alive until it is done.
  /// Between GPUs: queued in order with the work of both.
  virtual void transfer(const Tensor& destination, const Tensor& source) = 0;

  virtual std::unique_ptr<Download> make_download() = 0;

  /// Waits for the queue, then calls `throw_if_failed`.
  virtual void synchronize() = 0;

  /// Throws, without waiting, for a fault that queued work has reported so far, such as an id out of range.
  virtual void throw_if_failed() = 0;

  /// Makes `throw_if_failed` throw `message` from now on. For a watchdog thread, so it never waits.
  virtual void mark_failed(const std::string& message) = 0;

  /// Overtakes the queue: optimizer steps that have not run yet will change nothing. It waits for the driver.
  virtual void cancel_updates() {}

  /// Selects this device for the calling thread, and returns its cudaStream_t. Null on the CPU.
  virtual void* native_stream() = 0;

  /// Work that is queued on the stream `later` from now on comes after what `earlier` has so far.
  virtual void order_streams(void* /*earlier*/, void* /*later*/) {}

  /// Waits for another library's stream.
  virtual void finish_stream(void* /*stream*/) noexcept {}

  /// For memory that is not the allocator's. `give_back` is called once the result is dropped, and neither
  /// queued work nor a graph can use the memory any more.
  virtual std::shared_ptr<void> borrow(std::function<void()> give_back) {
    return {this, [give_back = std::move(give_back)](void*) { give_back(); }};
  }

  /// Records what `work` queues, and runs none of it. Meanwhile, synchronising or a transfer to or from the
  /// host throws. An exception from `work` passes through and leaves the device usable.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& work) = 0;
  virtual bool can_capture() = 0;
  virtual bool is_capturing() = 0;

  /// During a capture, the place where its graph will keep the number of its last launch, counted over all
  /// graphs from 1. Otherwise null.
  virtual std::shared_ptr<const uint64_t> last_launch() { return nullptr; }

  /// Seconds that the device spends on what `work` queues: between two events on a GPU.
  virtual double time(const std::function<void()>& work) = 0;
};

}  // namespace tandem::detail
