#pragma once

#include <cstdint>
#include <string>

#include <tandem/cuda.h>

namespace tandem::detail::cuda {

/// Bad data that a kernel met. Unlike a device assert, it leaves the GPU usable.
struct Fault {
  enum Kind : int { none, bad_id, bad_label, overflow, bad_index, bad_offset, unexpected };

  Kind kind = none;
  int64_t value = 0;
  int64_t limit = 0;
  const char* text = nullptr;  ///< A literal on the host, which kernels only pass on.
};

/// Where kernels report a fault: see indices.cuh.
struct FaultRecord {
  int* raised;   ///< In device memory, where optimizer kernels can afford to look.
  Fault* first;  ///< In mapped host memory, where the host can look without waiting.
};

/// What the kernels of one GPU share. It lives as long as the process.
class Context {
 public:
  static constexpr int ticket_count = 4096;

  /// Throws if the build has no code for this GPU.
  explicit Context(int index);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int index() const { return device_.index(); }
  Device device() const { return device_; }
  operator Device() const { return device_; }
  const std::string& name() const { return name_; }

  int compute_capability() const { return compute_capability_; }  ///< 90 for sm_90

  /// The architecture for which the kernels that run here were compiled, which may be an older one.
  int code_architecture() const { return code_architecture_; }

  int sm_count() const { return sm_count_; }
  int shared_memory_limit() const { return shared_memory_limit_; }  ///< Bytes per block, once asked for.

  /// Makes this the calling thread's current GPU.
  void select() const;

  /// Selects this GPU, and returns the stream on which all its kernels run.
  cudaStream_t stream() const;

  /// `ticket_count` counters with which the blocks of a kernel find out which of them finishes last. They are
  /// zero when a kernel starts, and it must leave them so.
  unsigned* tickets() const { return tickets_; }

  FaultRecord faults() const { return faults_; }

 private:
  void find_code();
  void allocate_shared_state();

  Device device_;
  std::string name_;
  int compute_capability_ = 0;
  int code_architecture_ = 0;
  int sm_count_ = 0;
  int shared_memory_limit_ = 0;

  cudaStream_t stream_ = nullptr;
  unsigned* tickets_ = nullptr;
  FaultRecord faults_ = {};
};

const Context& context_of(Device gpu);

using tandem::cuda::Scratch;

}  // namespace tandem::detail::cuda
