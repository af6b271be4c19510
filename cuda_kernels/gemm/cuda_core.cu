#include "cuda_core_math.cuh"
#include "kernels.h"
#include "tiled_gemm.cuh"

namespace tandem::detail::cuda::gemm {

void multiply_on_cuda_cores(const Context& context, const Problem& problem) {
  // The block's tile, a thread's part of it, steps, stages, threads.
  using Tiny = CudaCoreMath<16, 16, 4, 4, 4, 4, 128>;
  using Small = CudaCoreMath<32, 32, 8, 8, 2, 4, 128>;
  using Large = CudaCoreMath<64, 64, 8, 8, 4, 3, 128>;

  // The smallest tile that needs no second wave spreads the work over the most SMs.
  if (fits_in_one_wave<Tiny>(context, problem)) return launch_tiled<Tiny>(context, problem);
  if (fits_in_one_wave<Small>(context, problem)) return launch_tiled<Small>(context, problem);
  launch_tiled<Large>(context, problem);
}

}  // namespace tandem::detail::cuda::gemm
