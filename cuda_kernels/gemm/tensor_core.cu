#include "kernels.h"
#include "tensor_core_math.cuh"
#include "tiled_gemm.cuh"

namespace tandem::detail::cuda::gemm {
namespace {

template <class T>
void multiply_as(const Context& context, const Problem& problem) {
  // The block's tile, a warp's part of it, steps, stages, threads.
  using Small = std::conditional_t<std::is_same_v<T, float>, TensorCoreMath<T, 32, 32, 32, 32, 4, 3, 128>,
                                   TensorCoreMath<T, 32, 32, 32, 32, 2, 4, 128>>;
  using Large = TensorCoreMath<T, 64, 64, 32, 32, 4, 4, 128>;

  if (fits_in_one_wave<Small>(context, problem)) return launch_tiled<Small>(context, problem);
  launch_tiled<Large>(context, problem);
}

}  // namespace

bool tensor_cores_accept(const Context& context, const Problem& problem) {
  return context.code_architecture() >= 80 && problem.arithmetic != Arithmetic::float32;
}

void multiply_on_tensor_cores(const Context& context, const Problem& problem) {
  if (problem.arithmetic == Arithmetic::tf32) {
    multiply_as<float>(context, problem);
  } else {
    multiply_as<BFloat16>(context, problem);
  }
}

}  // namespace tandem::detail::cuda::gemm
