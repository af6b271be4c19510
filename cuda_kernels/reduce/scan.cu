// Running sums of [outer, length, inner] along the middle. The threads that share a column take a segment
// each: they sum it, learn the sum of the segments before, and pass over it again.

#include <bit>

#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

/// A block has `segments` threads for each of its columns, and neighbouring threads have neighbouring
/// columns.
template <class T>
__global__ void scan_kernel(T* out, const T* in, ReducedAxis axis, bool from_end, int segments) {
  using Sum = typename reducers::Sum<T>::Partial;
  __shared__ Sum of_thread[usual_block];

  const int columns = usual_block / segments;
  const int segment = threadIdx.x / columns;
  const int64_t column = int64_t{blockIdx.x} * columns + threadIdx.x % columns;

  const int64_t size = ceil_div(axis.length, segments);
  const int64_t begin = segment * size;
  const int64_t end = column < axis.columns() ? min(begin + size, axis.length) : 0;

  const int64_t start = axis.start_of(column);
  const auto place = [&](int64_t i) { return start + (from_end ? axis.length - 1 - i : i) * axis.inner; };
  await_previous_kernel();

  Sum sum = 0;
  for (int64_t i = begin; i < end; ++i) {
    sum += in[place(i)];
  }
  of_thread[threadIdx.x] = sum;
  __syncthreads();

  Sum before = 0;
  for (int thread = threadIdx.x % columns; thread < threadIdx.x; thread += columns) {
    before += of_thread[thread];
  }

  // Apart from `before`, beside which small terms would be rounded away.
  sum = 0;
  for (int64_t i = begin; i < end; ++i) {
    sum += in[place(i)];
    out[place(i)] = before + sum;
  }
}

}  // namespace

void Reductions::scan(const Tensor& out, const Tensor& in, ReducedAxis axis, bool from_end) {
  if (in.numel() == 0) return;

  constexpr int64_t shortest_segment = 8;
  const int64_t most_segments = usual_block / std::min<int64_t>(axis.inner, 8);
  const int segments =
      std::bit_floor<uint64_t>(std::min(ceil_div(axis.length, shortest_segment), most_segments));

  const auto launch_for = [&]<class T>(T* results) {
    launch(context_, scan_kernel<T>, one_thread_each(axis.columns() * segments), results, in.data<T>(), axis,
           from_end, segments);
  };
  in.dtype() == DType::int64 ? launch_for(out.data<int64_t>()) : launch_for(out.data<float>());
}

}  // namespace tandem::detail::cuda
