// Reductions of [outer, length, inner] along the middle, in one launch whatever the shape.

#include <bit>

#include "../cooperate.cuh"
#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

/// Each output has `lanes` threads in each of gridDim.y blocks. They lie `columns` apart, so that
/// neighbouring threads read neighbouring elements. Both numbers are powers of two.
struct Sharing {
  int columns, lanes;

  __host__ __device__ int outputs_per_block() const { return usual_block / lanes; }
  __device__ int lane() const { return threadIdx.x / columns % lanes; }
  __device__ int output() const { return threadIdx.x / (columns * lanes) * columns + threadIdx.x % columns; }
};

constexpr int loads_in_flight = 8;

/// Combines `read(i)` for i = first, first + step, ... below `end`.
template <class Reducer, class Read>
__device__ auto reduce_in_thread(int64_t first, int64_t end, int64_t step, Read read) {
  auto result = Reducer::nothing();

  for (int64_t i = first; i < end; i += loads_in_flight * step) {
    typename Reducer::Partial terms[loads_in_flight];
    for (int j = 0; j < loads_in_flight; ++j) {
      terms[j] = i + j * step < end ? read(i + j * step) : Reducer::nothing();
    }
    for (int j = 0; j < loads_in_flight; ++j) {
      result = Reducer::combine(result, terms[j]);
    }
  }
  return result;
}

/// Lane 0 of each output gets the result.
template <class Reducer>
__device__ auto reduce_lanes(typename Reducer::Partial value, Sharing sharing) {
  __shared__ typename Reducer::Partial of_thread[usual_block];
  const int lane = sharing.lane();

  for (int half = sharing.lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) of_thread[threadIdx.x] = value;
    __syncthreads();
    if (lane < half) value = Reducer::combine(value, of_thread[threadIdx.x + half * sharing.columns]);
  }
  return value;
}

template <class Reducer, class T>
__global__ void reduce_kernel(Reducer reducer, typename Reducer::Out* out, const T* in, ReducedAxis axis,
                              Sharing sharing, typename Reducer::Partial* of_block,
                              unsigned* ticket_counters) {
  const int lane = sharing.lane();
  const int64_t output = int64_t{blockIdx.x} * sharing.outputs_per_block() + sharing.output();
  const bool exists = output < axis.outer * axis.inner;
  const auto* column = in + axis.start_of(output);
  await_previous_kernel();

  const auto element = [&](int64_t i) { return Reducer::of(column[i * axis.inner], i); };
  auto result = reduce_in_thread<Reducer>(blockIdx.y * sharing.lanes + lane, exists ? axis.length : 0,
                                          gridDim.y * sharing.lanes, element);
  result = reduce_lanes<Reducer>(result, sharing);

  if (gridDim.y > 1) {
    auto* partials = of_block + output * gridDim.y;
    if (exists && lane == 0) partials[blockIdx.y] = result;
    if (!is_last_block(ticket_counters + blockIdx.x, gridDim.y)) return;

    const auto partial = [&](int64_t block) { return partials[block]; };
    result = reduce_in_thread<Reducer>(lane, exists ? gridDim.y : 0, sharing.lanes, partial);
    result = reduce_lanes<Reducer>(result, sharing);
  }
  if (exists && lane == 0) out[output] = reducer.finish(result);
}

Sharing sharing_for(ReducedAxis axis) {
  const int columns = std::bit_floor<uint64_t>(std::min<int64_t>(axis.inner, warp_size));
  int lanes = std::bit_ceil<uint64_t>(
      std::min<int64_t>(ceil_div(axis.length, loads_in_flight), usual_block / columns));

  // Where the outputs alone fill the GPU, fewer lanes spend less of their time on meeting.
  constexpr int64_t plenty_of_threads = 4 * max_summing_blocks * usual_block;
  while (lanes * columns > warp_size && axis.outer * axis.inner * lanes > plenty_of_threads) {
    lanes /= 2;
  }
  return {columns, lanes};
}

template <class Reducer, class T>
void launch_reduce(const Context& context, Reducer reducer, void* out, const T* in, ReducedAxis axis) {
  const int64_t outputs = axis.outer * axis.inner;
  if (outputs == 0) return;

  const Sharing sharing = sharing_for(axis);

  // Few outputs would leave most of the GPU idle, so then several blocks share the length.
  static_assert(max_summing_blocks <= Context::ticket_count);
  const int64_t tiles = ceil_div(outputs, sharing.outputs_per_block());
  const int64_t splits = std::max<int64_t>(
      1, std::min(axis.length / (2 * loads_in_flight * sharing.lanes), max_summing_blocks / tiles));
  const Scratch<typename Reducer::Partial> of_block(context, splits > 1 ? outputs * splits : 0);

  launch(context, reduce_kernel<Reducer, T>, {.grid = dim3(tiles, splits), .block = usual_block}, reducer,
         static_cast<typename Reducer::Out*>(out), in, axis, sharing, of_block.data(), context.tickets());
}

}  // namespace

void Reductions::reduce(ReduceOp op, const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) {
  with_number_type(in.dtype(), [&]<class T>(T) {
    with_reducer<T>(op, scale, [&](auto reducer) {
      launch_reduce(context_, reducer, out.raw_data(), static_cast<const T*>(in.raw_data()), axis);
    });
  });
}

}  // namespace tandem::detail::cuda
