#pragma once

#include <cuda_runtime.h>

#include "context.h"

namespace tandem::detail::cuda {

/// Ids or labels, int32 or int64. Asking which costs nothing beside the load, and halves the kernels.
class Indices {
 public:
  Indices() = default;
  explicit Indices(const Tensor& tensor) : data_(tensor.raw_data()), wide_(tensor.dtype() == DType::int64) {}

  __device__ explicit operator bool() const { return data_ != nullptr; }

  __device__ int64_t operator[](int64_t i) const {
    return wide_ ? static_cast<const int64_t*>(data_)[i] : static_cast<const int32_t*>(data_)[i];
  }

 private:
  const void* data_ = nullptr;
  bool wide_ = false;
};

__device__ inline bool in_range(int64_t index, int64_t limit) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit);
}

/// Only the first fault is kept, until the host has thrown it.
__device__ inline void report(const FaultRecord& faults, const Fault& fault) {
  if (atomicExch(faults.raised, 1) != 0) return;

  // The host polls `kind`, so that goes last.
  volatile Fault* first = faults.first;
  first->value = fault.value;
  first->limit = fault.limit;
  first->text = fault.text;
  __threadfence_system();
  first->kind = fault.kind;
}

}  // namespace tandem::detail::cuda
