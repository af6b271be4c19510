#pragma once

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/functors.h>

#include "problem.h"

// What happens to a sum on its way out: bias, ReLU, the ReLU mask, and rounding.
namespace tandem::detail::cuda::gemm {

using Quad = Pack<float, 4>;

/// The outputs that a thread finishes together: the same columns of evenly spaced rows.
struct Place {
  int64_t batch, first_row, row_step, column;
};

/// Zero where there is none. Kernels ask early, so that the load is off their critical path.
template <int Width>
__device__ __forceinline__ Pack<float, Width> bias_from(const Problem& problem, int64_t column) {
  Pack<float, Width> bias = {};
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    if (problem.out.bias && column + i < problem.n) bias[i] = problem.out.bias[column + i];
  }
  return bias;
}

template <class T, int Width, int Rows>
__device__ __forceinline__ void finish_as(const Problem& problem, Place place,
                                          Pack<float, Width> (&values)[Rows]) {
  const int64_t first = (place.batch * problem.m + place.first_row) * problem.n + place.column;
  const int64_t step = place.row_step * problem.n;
  const auto has_row = [&](int row) { return place.first_row + row * place.row_step < problem.m; };

  if (problem.out.mask) {
    const T* mask = static_cast<const T*>(problem.out.mask) + first;

    // A missing row reads the first one again: without branches, all the loads are in flight at once.
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const Pack<T, Width> activations = load<Width>(mask + (has_row(row) ? row * step : 0));
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        values[row][i] = functors::ReluBackward{}(values[row][i], static_cast<float>(activations[i]));
      }
    }
  }

#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    Pack<T, Width> rounded;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      rounded[i] = static_cast<T>(problem.out.relu ? functors::Relu{}(values[row][i]) : values[row][i]);
    }
    if (has_row(row)) store(static_cast<T*>(problem.out.data) + first + row * step, rounded);
  }
}

/// Stores sums that already include their bias. Those outside the output are dropped.
template <int Width, int Rows>
__device__ __forceinline__ void finish(const Problem& problem, Place place,
                                       Pack<float, Width> (&values)[Rows]) {
  if (place.first_row >= problem.m || place.column >= problem.n) return;

  if (problem.out.is_bfloat16) {
    finish_as<BFloat16>(problem, place, values);
  } else {
    finish_as<float>(problem, place, values);
  }
}

/// Whether every row of the output and of the mask is made of aligned packs of `width` elements.
__host__ __device__ __forceinline__ bool has_packs(const Problem& problem, int width) {
  const auto addresses =
      reinterpret_cast<uintptr_t>(problem.out.data) | reinterpret_cast<uintptr_t>(problem.out.mask);
  return problem.n % width == 0 && (addresses & (width * problem.output_bytes() - 1)) == 0;
}

/// Like `finish`, for an output of any width and alignment.
template <int Rows>
__device__ __forceinline__ void finish_quads(const Problem& problem, Place place, Quad (&quads)[Rows]) {
  if (has_packs(problem, 4)) return finish(problem, place, quads);

#pragma unroll
  for (int i = 0; i < 4; ++i, ++place.column) {
    Pack<float, 1> singles[Rows];
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      singles[row][0] = quads[row][i];
    }
    finish(problem, place, singles);
  }
}

}  // namespace tandem::detail::cuda::gemm
