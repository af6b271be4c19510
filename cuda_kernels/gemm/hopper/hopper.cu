#include "../kernels.h"
#include "hopper_gemm.cuh"

namespace tandem::detail::cuda::gemm {
namespace {

template <int Columns>
void multiply_in_tiles_of(const Context& context, const Problem& problem) {
  if (problem.arithmetic == Arithmetic::tf32) {
    launch_hopper<HopperShape<float, Columns, true, true>>(context, problem);
  } else if (!problem.a.k_major) {
    launch_hopper<HopperShape<BFloat16, Columns, false, false>>(context, problem);
  } else if (!problem.b.k_major) {
    launch_hopper<HopperShape<BFloat16, Columns, true, false>>(context, problem);
  } else {
    launch_hopper<HopperShape<BFloat16, Columns, true, true>>(context, problem);
  }
}

/// There are kernels for Linear's three products. TF32 has only the first, as wgmma cannot transpose it.
bool has_kernel_for(const Problem& problem) {
  const Output& out = problem.out;
  const bool is_bfloat16 = problem.arithmetic == Arithmetic::bfloat16;

  if (problem.a.k_major && problem.b.k_major)
    return problem.arithmetic != Arithmetic::float32 && !out.mask && !out.row_sums;
  if (problem.a.k_major) return is_bfloat16 && !out.row_sums && (!out.mask || out.is_bfloat16);
  return is_bfloat16 && !problem.b.k_major && !out.mask;
}

/// The TMA wants lines aligned to 16 bytes, and coordinates that fit an int even a tile past the end.
bool suits_tma(const Problem& problem) {
  const int64_t largest =
      std::max({problem.m, problem.n, problem.k, problem.a.line_stride, problem.b.line_stride});

  return problem.batches == 1 && problem.n > 0 && problem.k > 0 && largest <= 1 << 30 && problem.a.chunked &&
         problem.b.chunked && has_packs(problem, 16 / problem.output_bytes());
}

/// Wide tiles do more for each byte, but only if there are enough of them to go round.
int tile_columns(const Context& context, const Problem& problem) {
  return ceil_div(problem.m, 128) * ceil_div(problem.n, 128) > context.sm_count() ? 256 : 128;
}

}  // namespace

bool hopper_accepts(const Context& context, const Problem& problem) {
  return context.compute_capability() == 90 && has_kernel_for(problem) && suits_tma(problem) &&
         is_aligned<2>(problem.out.bias);
}

void multiply_on_hopper(const Context& context, const Problem& problem) {
  if (tile_columns(context, problem) == 256) {
    multiply_in_tiles_of<256>(context, problem);
  } else {
    multiply_in_tiles_of<128>(context, problem);
  }
}

}  // namespace tandem::detail::cuda::gemm
