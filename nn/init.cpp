#include <cmath>
#include <numeric>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/core/no_grad.h>
#include <tandem/core/random.h>
#include <tandem/nn/init.h>

namespace tandem::nn::init {

using namespace detail;

namespace {

/// A sharded table is drawn whole, so that its rows differ between ranks and do not depend on their number.
Shape shape_to_draw(const Tensor& tensor) {
  check_floating("nn::init", "tensor", tensor);
  return whole_shape(tensor.shape(), owned_rows(tensor));
}

void fill_with(const Tensor& tensor, const Tensor& whole) {
  const NoGrad no_grad;
  load_rows(tensor, whole, owned_rows(tensor));
}

/// At least 1, for a tensor without elements.
double fan_of(const Tensor& tensor, Fan fan) {
  const Shape shape = shape_to_draw(tensor);
  if (shape.size() < 2) fail("nn::init: tensor ", shape, " is not a weight [out, in, ...]");

  return std::max<int64_t>(1, shape[fan == Fan::in ? 1 : 0] * ReducedAxis::of(shape, 0, 2).inner);
}

double xavier_deviation(const Tensor& tensor, double gain) {
  return gain * std::sqrt(2 / (fan_of(tensor, Fan::in) + fan_of(tensor, Fan::out)));
}

double kaiming_deviation(const Tensor& tensor, const KaimingOptions& options) {
  return std::sqrt(2 / (1 + options.negative_slope * options.negative_slope) / fan_of(tensor, options.mode));
}

/// The number below which lies that `share` of the standard normal distribution's part from `low` to `high`.
double truncated_quantile(double share, double low, double high) {
  // erfc is accurate far into the upper tail.
  if (low + high < 0) return -truncated_quantile(1 - share, -high, -low);

  const auto above = [](double x) { return std::erfc(x * M_SQRT1_2); };
  const double wanted = above(low) + share * (above(high) - above(low));

  constexpr double farthest = 40;
  low = std::max(low, -farthest);
  high = std::min(high, low + 2 * farthest);

  for (int halving = 0; halving < 32; ++halving) {
    const double middle = (low + high) / 2;
    (above(middle) > wanted ? low : high) = middle;
  }
  return low;
}

/// Gram-Schmidt, in doubles, which keep the rows orthogonal to float32's precision.
void orthonormalize(std::vector<double>& rows, int64_t width) {
  for (auto row = rows.begin(); row != rows.end(); row += width) {
    for (auto earlier = rows.begin(); earlier != row; earlier += width) {
      const double overlap = std::transform_reduce(row, row + width, earlier, 0.0);
      std::transform(row, row + width, earlier, row,
                     [=](double own, double other) { return own - overlap * other; });
    }

    const double length = std::sqrt(std::transform_reduce(row, row + width, row, 0.0));
    std::transform(row, row + width, row, [=](double own) { return own / length; });
  }
}

}  // namespace

void constant_(const Tensor& tensor, double value) {
  const NoGrad no_grad;
  tensor.fill_(value);
}

void zeros_(const Tensor& tensor) {
  constant_(tensor, 0);
}

void ones_(const Tensor& tensor) {
  constant_(tensor, 1);
}

void uniform_(const Tensor& tensor, double low, double high) {
  fill_with(tensor, default_generator().uniform(shape_to_draw(tensor), low, high));
}

void normal_(const Tensor& tensor, double mean, double deviation) {
  fill_with(tensor, default_generator().normal(shape_to_draw(tensor), mean, deviation));
}

// Inverting the distribution is slow, so that only replaces the draws that fall outside.
void trunc_normal_(const Tensor& tensor, double mean, double deviation, double low, double high) {
  if (!(low < high && deviation > 0))
    fail("trunc_normal_: the range is from ", low, " to ", high, " and the deviation ", deviation,
         ", but neither may be empty");

  const Tensor whole = default_generator().normal(shape_to_draw(tensor), mean, deviation);
  const Tensor spares = default_generator().uniform(whole.shape());
  float* values = whole.data<float>();
  const float* shares = spares.data<float>();

  for (int64_t i = 0, count = whole.numel(); i < count; ++i) {
    if (values[i] >= low && values[i] <= high) continue;
    values[i] =
        mean + deviation * truncated_quantile(shares[i], (low - mean) / deviation, (high - mean) / deviation);
  }
  fill_with(tensor, whole);
}

void xavier_uniform_(const Tensor& tensor, double gain) {
  const double bound = std::sqrt(3) * xavier_deviation(tensor, gain);
  uniform_(tensor, -bound, bound);
}

void xavier_normal_(const Tensor& tensor, double gain) {
  normal_(tensor, 0, xavier_deviation(tensor, gain));
}

void kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  const double bound = std::sqrt(3) * kaiming_deviation(tensor, options);
  uniform_(tensor, -bound, bound);
}

void kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  normal_(tensor, 0, kaiming_deviation(tensor, options));
}

void orthogonal_(const Tensor& tensor, double gain) {
  const auto columns = static_cast<int64_t>(fan_of(tensor, Fan::in));
  const Shape shape = shape_to_draw(tensor);
  if (checked_numel("orthogonal_", shape) == 0) return;

  const auto [count, width] = std::minmax({shape[0], columns});
  const std::vector<float> drawn = default_generator().normal({count, width}).to_vector();
  std::vector<double> rows(drawn.begin(), drawn.end());
  orthonormalize(rows, width);

  const Tensor matrix =
      gain * tandem::tensor(std::vector<float>(rows.begin(), rows.end())).reshape({count, width});
  fill_with(tensor, (shape[0] > columns ? matrix.transpose() : matrix).reshape(shape));
}

}  // namespace tandem::nn::init
