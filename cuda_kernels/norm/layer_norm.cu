// LayerNorm and RMSNorm. The input's gradient is summed along rows and the parameters' down columns, so each
// has a kernel of its own.

#include <tandem/core/internal/normalizers.h>

#include "../families.h"
#include "../rows.cuh"

namespace tandem::detail::cuda {
namespace {

/// A RowNorm, as kernels take it.
template <class T>
struct NormedRows {
  const T* input;
  const float* weight;
  const float* bias;
  float* means;
  float* scales;
  int64_t count, width;
  float eps;
  bool centres;

  explicit NormedRows(const RowNorm& norm)
      : input(norm.input.data<T>()),
        weight(data_or_null<float>(norm.weight)),
        bias(data_or_null<float>(norm.bias)),
        means(norm.means.data<float>()),
        scales(norm.scales.data<float>()),
        count(row_count(norm.input)),
        width(norm.input.size(-1)),
        eps(norm.eps),
        centres(norm.centres) {}
};

/// The variance has a pass of its own: the mean of squares would lose it beside a large mean.
template <class Group, class T>
__global__ void layer_norm_kernel(T* out, NormedRows<T> rows) {
  const int64_t row = Group::number();
  await_previous_kernel();
  if (row >= rows.count) return;

  const T* input = rows.input + row * rows.width;
  const auto mean_of = [&](auto term) {
    float sum = 0;
    for_each_part<Group, T>(rows.width, [&](auto part) {
      const auto x = part.read(input);
      part.for_each([&](int i) { sum += term(x[i]); });
    });
    return Group::sum(sum) / rows.width;
  };

  const float mean = rows.centres ? mean_of([](float x) { return x; }) : 0;
  const float variance = mean_of([&](float x) { return (x - mean) * (x - mean); });
  const RowMoments moments = are_ordinary(mean, variance)
                                 ? RowMoments{mean, 1 / sqrtf(variance + rows.eps)}
                                 : careful_moments(mean, variance, rows.eps, rows.centres, mean_of);

  for_each_part<Group, T>(rows.width, [&](auto part) {
    auto x = part.read(input);
    const auto weight = part.read_or(rows.weight, 1);
    const auto bias = part.read_or(rows.bias, 0);

    part.for_each([&](int i) { x[i] = (x[i] - moments.mean) * moments.scale * weight[i] + bias[i]; });
    part.write(out + row * rows.width, x);
  });

  if (Group::is_leader()) {
    rows.means[row] = moments.mean;
    rows.scales[row] = moments.scale;
  }
}

template <class Group, class T>
__global__ void layer_norm_input_gradient_kernel(T* grad_input, NormedRows<T> rows, const T* grad) {
  const int64_t row = Group::number();
  await_previous_kernel();
  if (row >= rows.count) return;

  const int64_t start = row * rows.width;
  const float mean = rows.means[row];
  const float scale = rows.scales[row];

  // Calls `function(i, normalized element, its gradient)`.
  const auto visit = [&](auto part, auto function) {
    const auto x = part.read(rows.input + start);
    const auto slopes = part.read(grad + start);
    const auto weight = part.read_or(rows.weight, 1);
    part.for_each([&](int i) { function(i, (x[i] - mean) * scale, slopes[i] * weight[i]); });
  };

  float shift = 0;
  float stretch = 0;
  for_each_part<Group, T>(rows.width, [&](auto part) {
    visit(part, [&](int, float normalized, float slope) {
      shift += slope;
      stretch += slope * normalized;
    });
  });
  shift = rows.centres ? Group::sum(shift) / rows.width : 0;
  stretch = Group::sum(stretch) / rows.width;

  for_each_part<Group, T>(rows.width, [&](auto part) {
    Pack<float, pack_size<T>> result = {};
    visit(part, [&](int i, float normalized, float slope) {
      result[i] = scale * (slope - shift - stretch * normalized);
    });
    part.write(grad_input + start, result);
  });
}

constexpr int columns_per_thread = 4;
constexpr int columns_per_block = columns_per_thread * warp_size;
constexpr int warps_per_block = usual_block / warp_size;

struct ColumnSums {
  Pack<float, columns_per_thread> weight, bias;

  __device__ void operator+=(const ColumnSums& other) {
    weight += other.weight;
    bias += other.bias;
  }
};

/// The first warp gets, in each lane, the sum over that lane of all warps.
__device__ ColumnSums sum_over_warps(ColumnSums sums) {
  __shared__ ColumnSums of_thread[usual_block];
  of_thread[threadIdx.x] = sums;
  __syncthreads();

  for (int warp = 1; warp < warps_per_block && threadIdx.x < warp_size; ++warp) {
    sums += of_thread[warp * warp_size + threadIdx.x];
  }
  return sums;
}

/// The grid's x picks a strip of columns, and its y and the warps share the rows. The block of a strip that
/// ends last adds up all their `subtotals`.
template <class T>
__global__ void layer_norm_parameter_gradients_kernel(float* grad_weight, float* grad_bias,
                                                      NormedRows<T> rows, const T* grad,
                                                      ColumnSums* subtotals, unsigned* tickets) {
  const int lane = threadIdx.x % warp_size;
  const int warp = threadIdx.x / warp_size;
  const int64_t column = int64_t{blockIdx.x} * columns_per_block + lane * columns_per_thread;
  const RowPart<columns_per_thread> part = {column, rows.width - column};
  await_previous_kernel();

  ColumnSums sums = {};
  for (int64_t row = blockIdx.y * warps_per_block + warp; row < rows.count;
       row += gridDim.y * warps_per_block) {
    const auto x = part.read(rows.input + row * rows.width);
    const auto slopes = part.read(grad + row * rows.width);
    const float mean = rows.means[row];
    const float scale = rows.scales[row];

    part.for_each([&](int i) { sums.weight[i] += slopes[i] * ((x[i] - mean) * scale); });
    sums.bias += slopes;
  }
  sums = sum_over_warps(sums);

  if (gridDim.y > 1) {
    ColumnSums* of_lane = subtotals + blockIdx.x * gridDim.y * warp_size + lane;
    if (warp == 0) of_lane[blockIdx.y * warp_size] = sums;
    if (!is_last_block(tickets + blockIdx.x, gridDim.y)) return;

    sums = {};
    for (int block = warp; block < gridDim.y; block += warps_per_block) {
      sums += of_lane[block * warp_size];
    }
    sums = sum_over_warps(sums);
  }

  if (warp == 0 && grad_weight) part.write(grad_weight, sums.weight);
  if (warp == 0 && grad_bias) part.write(grad_bias, sums.bias);
}

/// It follows from the shape alone, as the order of the sums must.
dim3 parameter_gradients_grid(int64_t rows, int64_t width) {
  constexpr int64_t fewest_rows = 4 * warps_per_block;
  constexpr int64_t most_subtotals = 128;

  const int64_t strips = ceil_div(width, columns_per_block);
  const int64_t room = std::min(most_subtotals, max_summing_blocks / std::max<int64_t>(strips, 1));
  return dim3(strips, std::max<int64_t>(1, std::min(rows / fewest_rows, room)));
}

}  // namespace

void Norms::layer_norm(const Tensor& out, const RowNorm& norm) {
  with_row_group(out, [&]<class Group, class T>(Group, T) {
    const NormedRows<T> rows(norm);
    launch(context_, layer_norm_kernel<Group, T>, one_thread_each(rows.count * Group::threads), out.data<T>(),
           rows);
  });
}

void Norms::layer_norm_backward(const RowNormGradients& grads, const RowNorm& norm, const Tensor& grad) {
  with_row_group(grad, [&]<class Group, class T>(Group, T) {
    const NormedRows<T> rows(norm);

    if (grads.weight.defined() || grads.bias.defined()) {
      const dim3 grid = parameter_gradients_grid(rows.count, rows.width);
      const Scratch<ColumnSums> subtotals(context_, int64_t{grid.x} * grid.y * warp_size);

      launch(context_, layer_norm_parameter_gradients_kernel<T>, {grid, usual_block},
             data_or_null<float>(grads.weight), data_or_null<float>(grads.bias), rows, grad.data<T>(),
             subtotals.data(), context_.tickets());
    }
    if (grads.input.defined()) {
      launch(context_, layer_norm_input_gradient_kernel<Group, T>,
             one_thread_each(rows.count * Group::threads), grads.input.data<T>(), rows, grad.data<T>());
    }
  });
}

}  // namespace tandem::detail::cuda
