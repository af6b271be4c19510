#pragma once

#include <tandem/core/internal/backend.h>

// The way from ops to the elementwise kernels.
namespace tandem::detail {

/// Calls `launch(kernels, operands)` once, or on each slice if the rank is more than the kernels take. `out`
/// is one of the operands.
template <class Launch>
void launch_elementwise(const Tensor& out, std::span<const Operand> operands, const Launch& launch) {
  if (out.numel() == 0) return;
  if (out.dim() <= max_kernel_rank) return launch(backend(out).elementwise, operands);

  PooledVector<Operand> sliced(operands.begin(), operands.end());

  for (int64_t index = 0; index < out.size(0); ++index) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].is_tensor()) sliced[i] = operands[i].tensor().detach().expand(out.shape())[index];
    }
    launch_elementwise(out.detach()[index], sliced, launch);
  }
}

/// Only launches ElementwiseKernels::map.
inline void launch_map(MapOp op, DType dtype, std::span<const Operand> operands) {
  launch_elementwise(operands[0].tensor(), operands,
                     [&](ElementwiseKernels& kernels, auto parts) { kernels.map(op, dtype, parts); });
}

/// out = op(inputs...), for an op that computes in the dtype of `out`. Nothing is checked.
template <class... Inputs>
void compute_into(const Tensor& out, MapOp op, const Inputs&... inputs) {
  const Operand operands[] = {out, Operand(inputs)...};
  launch_map(op, out.dtype(), operands);
}

/// Throws, in the name of `op`, unless `destination` may be written in place.
void check_writable(const char* op, const Tensor& destination);

/// Throws unless an integer or boolean `dtype` can hold `number` exactly.
void check_number_fits(const char* op, double number, DType dtype);

/// `source`, or a copy of it if writing `destination` could change elements that have yet to be read.
Tensor safe_to_read(const Tensor& source, const Tensor& destination);

}  // namespace tandem::detail
