#pragma once

#include <cstdint>
#include <span>

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// Tensors of a higher rank reach elementwise kernels in slices.
inline constexpr int max_kernel_rank = 8;

/// Fills in a StridedLayout, and returns its rank.
int merge_dimensions(std::span<const Operand> operands, int64_t* sizes, int64_t (*strides)[max_kernel_rank]);

/// How an elementwise kernel walks its operands, of which the first tensor is an output. Dimension 0 is the
/// innermost. Dimensions are merged wherever all operands allow, so contiguous tensors have rank 1.
template <size_t capacity>
struct StridedLayout {
  explicit StridedLayout(std::span<const Operand> operands) {
    rank = merge_dimensions(operands, sizes, strides);
  }

  int rank;
  int64_t sizes[max_kernel_rank] = {1};
  int64_t strides[capacity][max_kernel_rank] = {};  ///< In elements; 0 where broadcast, and for a number.
};

/// A user's elementwise kernel, as compiled in the user's own file.
struct FusedKernel {
  static constexpr int max_operands = 33;

  /// Over `count` contiguous elements of each operand, all float32.
  using CpuLoop = void (*)(const void* functor, void* const* operands, int64_t count);
  using GpuLaunch = void (*)(const void* functor, Device device, DType dtype,
                             std::span<const Operand> operands);

  const void* functor;
  int outputs;
  CpuLoop on_cpu;
  GpuLaunch on_gpu;  ///< Null unless nvcc compiled it.
};

}  // namespace tandem::detail
