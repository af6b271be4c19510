// LayerNorm and RMSNorm. The input's gradient is summed along rows and the parameters' down columns, so each
// has a kernel of its own.

#include <tandem/core/internal/normalizers.h>

#include "../columns.cuh"
#include "../families.h"

namespace tandem::detail::cuda {
namespace {

/// A RowNorm, as kernels take it.
template <class T>
struct NormedRows {
  T* input;
  const T *a, *b;
  const float* weight;
  const float* bias;
  float* means;
  float* scales;
  int64_t count, width;
  float eps;
  bool centres;

  explicit NormedRows(const RowNorm& norm)
      : input(norm.input.data<T>()),
        a(data_or_null<T>(norm.a)),
        b(data_or_null<T>(norm.b)),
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

  const int64_t start = row * rows.width;
  T* input = rows.input + start;

  // Each thread reads again only what it writes here.
  if (rows.a) {
    for_each_part<Group, T>(rows.width, [&](auto part) {
      part.write(input, part.read(rows.a + start) += part.read(rows.b + start));
    });
  }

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
    part.write(out + start, x);
  });

  if (Group::is_leader()) {
    rows.means[row] = moments.mean;
    rows.scales[row] = moments.scale;
  }
}

/// With the bits that a separate kernel for the sum would give.
template <class T, int n>
__device__ Pack<float, n> sum_as_if_stored(const Pack<float, n>& computed, const Pack<float, n>& other) {
  Pack<float, n> sum = convert_all<float>(rounded<T>(computed));
  for (int i = 0; i < n; ++i) {
    sum[i] = __fadd_rn(sum[i], other[i]);
  }
  return sum;
}

template <class Group, class T>
__global__ void layer_norm_input_gradient_kernel(T* grad_input, NormedRows<T> rows, const T* grad,
                                                 const T* residual) {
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
    if (residual) result = sum_as_if_stored<T>(result, part.read(residual + start));
    part.write(grad_input + start, result);
  });
}

constexpr int columns_per_thread = 4;
using NormStrips = ColumnStrips<columns_per_thread>;

struct ColumnSums {
  Pack<float, columns_per_thread> weight, bias;

  __device__ void operator+=(const ColumnSums& other) {
    weight += other.weight;
    bias += other.bias;
  }
};

template <class T>
__global__ void layer_norm_parameter_gradients_kernel(float* grad_weight, float* grad_bias,
                                                      NormedRows<T> rows, const T* grad,
                                                      StripSum<ColumnSums> strip_sum) {
  const auto part = NormStrips::part(rows.width);
  await_previous_kernel();

  ColumnSums sums = {};
  for (int64_t row = NormStrips::first_row(); row < rows.count; row += NormStrips::row_step()) {
    const auto x = part.read(rows.input + row * rows.width);
    const auto slopes = part.read(grad + row * rows.width);
    const float mean = rows.means[row];
    const float scale = rows.scales[row];

    part.for_each([&](int i) { sums.weight[i] += slopes[i] * ((x[i] - mean) * scale); });
    sums.bias += slopes;
  }

  strip_sum(sums, [&](const ColumnSums& total) {
    if (grad_weight) part.write(grad_weight, total.weight);
    if (grad_bias) part.write(grad_bias, total.bias);
  });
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
      const dim3 grid = NormStrips::grid(rows.count, rows.width);
      const Scratch<ColumnSums> subtotals(context_, int64_t{grid.x} * grid.y * warp_size);

      launch(context_, layer_norm_parameter_gradients_kernel<T>, {grid, usual_block},
             data_or_null<float>(grads.weight), data_or_null<float>(grads.bias), rows, grad.data<T>(),
             StripSum<ColumnSums>{subtotals.data(), context_.tickets()});
    }
    if (grads.input.defined()) {
      launch(context_, layer_norm_input_gradient_kernel<Group, T>,
             one_thread_each(rows.count * Group::threads), grads.input.data<T>(), rows, grad.data<T>(),
             data_or_null<T>(grads.residual));
    }
  });
}

}  // namespace tandem::detail::cuda
