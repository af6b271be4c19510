// A transposing copy goes through tiles of shared memory, so that both its reads and its writes are
// coalesced.

#include <tandem/core/internal/functors.h>

#include "../cooperate.cuh"
#include "../launch.cuh"
#include "transpose.h"

namespace tandem::detail::cuda {
namespace {

constexpr int tile = warp_size;
constexpr int lines_at_once = 4;

/// The output is contiguous along x (dimension 0), and the input along y. Dimension 2 is the batch.
template <class T>
__global__ void transpose_kernel(const __grid_constant__ StridedLayout<2> layout, T* out, const T* in) {
  __shared__ T staged[tile][tile + 1];  // Padded, so that a column lies in different banks.

  const int64_t first_x = int64_t{blockIdx.x} * tile;
  const int64_t first_y = int64_t{blockIdx.y} * tile;
  const auto exists = [&](int x, int y) {
    return first_x + x < layout.sizes[0] && first_y + y < layout.sizes[1];
  };

  out += blockIdx.z * layout.strides[0][2] + first_y * layout.strides[0][1] + first_x;
  in += blockIdx.z * layout.strides[1][2] + first_x * layout.strides[1][0] + first_y;
  await_previous_kernel();

  T column[tile / lines_at_once] = {};
  for (int i = 0; i < tile / lines_at_once; ++i) {
    const int x = i * lines_at_once + threadIdx.y;
    if (exists(x, threadIdx.x)) column[i] = in[x * layout.strides[1][0] + threadIdx.x];
  }
  for (int i = 0; i < tile / lines_at_once; ++i) {
    staged[i * lines_at_once + threadIdx.y][threadIdx.x] = column[i];
  }
  __syncthreads();

  for (int i = 0; i < tile / lines_at_once; ++i) {
    const int y = i * lines_at_once + threadIdx.y;
    if (exists(threadIdx.x, y)) out[y * layout.strides[0][1] + threadIdx.x] = staged[threadIdx.x][y];
  }
}

}  // namespace

bool try_transpose(const Context& context, const Tensor& out, const Tensor& in,
                   const StridedLayout<2>& layout) {
  if (out.dtype() != in.dtype() || !is_floating(out.dtype())) return false;
  if (layout.rank < 2 || layout.rank > 3) return false;

  const bool transposes = layout.strides[0][0] == 1 && layout.strides[1][0] > 1 && layout.strides[1][1] == 1;
  const bool fills_tiles = layout.sizes[0] >= tile && layout.sizes[1] >= tile;

  const int64_t tiles_y = ceil_div(layout.sizes[1], tile);
  const int64_t batch = layout.rank == 3 ? layout.sizes[2] : 1;
  if (!transposes || !fills_tiles || tiles_y > grid_limit || batch > grid_limit) return false;

  with_floating_type(out.dtype(), [&]<class T>(T) {
    launch(
        context, transpose_kernel<T>,
        {.grid = dim3(ceil_div(layout.sizes[0], tile), tiles_y, batch), .block = dim3(tile, lines_at_once)},
        layout, out.data<T>(), in.data<T>());
  });
  return true;
}

}  // namespace tandem::detail::cuda
