// GELU with the bias of the product before it. A thread stays in its columns, so it reads their bias once,
// and backward sums that one's gradient on the way.

#include "../columns.cuh"
#include "../families.h"

namespace tandem::detail::cuda {
namespace {

constexpr int gelu_columns = pack_size<BFloat16>;
using GeluStrips = ColumnStrips<gelu_columns>;
using GeluPack = Pack<float, gelu_columns>;

/// A BiasedGelu, as kernels take it.
struct BiasedRows {
  const BFloat16* input;
  const float* bias;
  int64_t count, width;

  explicit BiasedRows(const BiasedGelu& gelu)
      : input(gelu.input.data<BFloat16>()),
        bias(data_or_null<float>(gelu.bias)),
        count(gelu.input.size(0)),
        width(gelu.input.size(1)) {}
};

template <class Gelu>
__global__ void biased_gelu_kernel(BFloat16* out, BiasedRows rows) {
  const auto part = GeluStrips::part(rows.width);
  await_previous_kernel();

  const auto bias = part.read_or(rows.bias, 0);
  for (int64_t row = GeluStrips::first_row(); row < rows.count; row += GeluStrips::row_step()) {
    auto x = part.read(rows.input + row * rows.width);

    for (int i = 0; i < gelu_columns; ++i) {
      x[i] = Gelu{}(x[i] + bias[i]);
    }
    part.write(out + row * rows.width, x);
  }
}

template <class GeluBackward>
__global__ void biased_gelu_backward_kernel(BFloat16* grad_input, float* grad_bias, BiasedRows rows,
                                            const BFloat16* grad, StripSum<GeluPack> strip_sum) {
  const auto part = GeluStrips::part(rows.width);
  await_previous_kernel();

  const auto bias = part.read_or(rows.bias, 0);
  GeluPack sums = {};

  for (int64_t row = GeluStrips::first_row(); row < rows.count; row += GeluStrips::row_step()) {
    const auto x = part.read(rows.input + row * rows.width);
    auto slopes = part.read(grad + row * rows.width);

    for (int i = 0; i < gelu_columns; ++i) {
      slopes[i] = GeluBackward{}(slopes[i], x[i] + bias[i]);
    }
    part.write(grad_input + row * rows.width, slopes);
    sums += slopes;
  }
  if (grad_bias) strip_sum(sums, [&](const GeluPack& total) { part.write(grad_bias, total); });
}

}  // namespace

void Elementwise::biased_gelu(const Tensor& out, const BiasedGelu& gelu) {
  gelu.with_functors([&]<class Gelu>(Gelu, auto) {
    const BiasedRows rows(gelu);

    // No sum limits this grid, and short blocks leave no SM idle at the end.
    dim3 grid = GeluStrips::grid(rows.count, rows.width);
    grid.y = std::min(grid_limit, ceil_div(rows.count, 4 * warps_per_block));

    launch(context_, biased_gelu_kernel<Gelu>, {grid, usual_block}, out.data<BFloat16>(), rows);
  });
}

void Elementwise::biased_gelu_backward(const Tensor& grad_input, const Tensor& grad_bias,
                                       const BiasedGelu& gelu, const Tensor& grad) {
  gelu.with_functors([&]<class GeluBackward>(auto, GeluBackward) {
    const BiasedRows rows(gelu);
    const dim3 grid = GeluStrips::grid(rows.count, rows.width);
    const Scratch<GeluPack> subtotals(context_, int64_t{grid.x} * grid.y * warp_size);

    launch(context_, biased_gelu_backward_kernel<GeluBackward>, {grid, usual_block},
           grad_input.data<BFloat16>(), data_or_null<float>(grad_bias), rows, grad.data<BFloat16>(),
           StripSum<GeluPack>{subtotals.data(), context_.tickets()});
  });
}

}  // namespace tandem::detail::cuda
