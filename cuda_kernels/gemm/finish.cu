#include "../launch.cuh"
#include "epilogue.cuh"
#include "kernels.h"

namespace tandem::detail::cuda::gemm {
namespace {

/// A thread takes `Width` neighbouring columns of one row.
template <class T, int Width>
__global__ void __launch_bounds__(usual_block) finish_gemm(const __grid_constant__ Problem problem) {
  const int64_t first = (int64_t{blockIdx.x} * usual_block + threadIdx.x) * Width;
  const Place place = {.first_row = first / problem.n, .column = first % problem.n};

  await_previous_kernel();
  if (place.first_row >= problem.m) return;

  Pack<float, Width> values[1] = {
      convert_all<float>(load<Width>(static_cast<const T*>(problem.out.data) + first))};
  if (problem.out.bias) values[0] += load_some<Width>(problem.out.bias + place.column, Width);
  finish_as<T>(problem, place, values);
}

template <class T, int Width>
void launch_finish(const Context& context, const Problem& problem) {
  const dim3 grid(ceil_div(problem.m * problem.n, usual_block * Width));
  launch(context, finish_gemm<T, Width>, {grid, usual_block}, problem);
}

template <class T>
void finish_in_place_as(const Context& context, const Problem& problem) {
  if (has_packs(problem, pack_size<T>)) {
    launch_finish<T, pack_size<T>>(context, problem);
  } else {
    launch_finish<T, 1>(context, problem);
  }
}

}  // namespace

void finish_in_place(const Context& context, const Problem& problem) {
  if (problem.out.is_bfloat16) {
    finish_in_place_as<BFloat16>(context, problem);
  } else {
    finish_in_place_as<float>(context, problem);
  }
}

}  // namespace tandem::detail::cuda::gemm
