#pragma once

#include <string>

#include <tandem/core/internal/kernels/attention.h>
#include <tandem/core/internal/kernels/conv.h>
#include <tandem/core/internal/kernels/elementwise.h>
#include <tandem/core/internal/kernels/gemm.h>
#include <tandem/core/internal/kernels/index.h>
#include <tandem/core/internal/kernels/loss.h>
#include <tandem/core/internal/kernels/norm.h>
#include <tandem/core/internal/kernels/optimizer.h>
#include <tandem/core/internal/kernels/random.h>
#include <tandem/core/internal/kernels/recurrent.h>
#include <tandem/core/internal/kernels/reduce.h>
#include <tandem/core/internal/kernels/routing.h>
#include <tandem/core/internal/runtime.h>

namespace tandem::detail {

class EmbeddingKernels;

/// All that a device can do: a runtime, and kernels in families by operation. Ops check, allocate and record;
/// kernels only compute. Back ends live as long as the process, since a static tensor may outlive main.
///
/// Unless a comment says otherwise: tensors are on the back end's device, contiguous, possibly empty, and
/// aligned only to their element. Outputs come first and are overwritten. "Floating" is float32 or bfloat16,
/// computed in float32. The same inputs give the same bits: sums run in a fixed order, without atomics.
struct Backend {
  Runtime& runtime;
  ElementwiseKernels& elementwise;
  RandomKernels& random;
  ReduceKernels& reduce;
  IndexKernels& index;
  GemmKernels& gemm;
  NormKernels& norm;
  AttentionKernels& attention;
  RecurrentKernels& recurrent;
  ConvKernels& conv;
  EmbeddingKernels& embedding;
  RoutingKernels& routing;
  LossKernels& loss;
  OptimizerKernels& optimizer;
};

// Defined in cpu_kernels.
Backend& cpu_backend();

// Defined in cuda_kernels, as is cuda_device_count().
Backend& cuda_backend(int index);
CachingAllocator& pinned_allocator();  ///< Only if there is a GPU.
std::string why_no_cuda();             ///< "this build has no CUDA", or what the driver said.

inline Backend& backend(Device device) {
  return device.is_cpu() ? cpu_backend() : cuda_backend(device.index());
}

inline Backend& backend(const Tensor& tensor) {
  return backend(tensor.device());
}

}  // namespace tandem::detail
