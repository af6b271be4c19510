// The kernels of softmax and layer normalization.

#include <algorithm>
#include <cmath>

#include "kernels/kernel_testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Either side of a vector, a warp's packs, a strip of columns and a block's row, and many rows.
const std::vector<Shape> shapes = {{0, 3},   {3, 0},   {1, 1},    {3, 2},    {9, 16},   {7, 45},  {2, 127},
                                   {3, 129}, {2, 257}, {2, 1024}, {2, 1031}, {65, 131}, {331, 13}};

/// Calls `check(shape, dtype, misalignment)`.
template <class Check>
void for_each_layout(const Check& check) {
  for (const Shape& shape : shapes) {
    for (const DType dtype : floating_dtypes) {
      INFO(to_string(shape), " of ", to_string(dtype));
      check(shape, dtype, shape[0] % 2);
    }
  }
}

void check_softmax(const Values& x, const Shape& shape, DType dtype, int64_t misalignment) {
  const int64_t width = shape[1];
  Values expected = x;

  for (auto row = expected.begin(); row != expected.end(); row += width) {
    const double largest = *std::max_element(row, row + width);
    double sum = 0;

    std::for_each(row, row + width, [&](double& value) { sum += value = std::exp(value - largest); });
    std::for_each(row, row + width, [&](double& value) { value /= sum; });
  }

  const Guarded out(shape, dtype, misalignment);
  kernels().norm.softmax(out.tensor(), on_device(x, shape, dtype, misalignment));
  CHECK_CLOSE(out, expected, tolerance_of(dtype));

  const Values y = values_of(out.tensor());
  const Values grad = sample(count_of(shape), 2, dtype);
  Values dots(shape[0]);
  for (int64_t i = 0; i < count_of(shape); ++i) {
    dots[i / width] += y[i] * grad[i];
  }
  const Values slopes =
      generate(count_of(shape), [&](int64_t i) { return y[i] * (grad[i] - dots[i / width]); });

  const Guarded grad_in(shape, dtype);
  kernels().norm.softmax_backward(grad_in.tensor(), out.tensor(), on_device(grad, shape, dtype));
  CHECK_CLOSE(grad_in, slopes, tolerance_of(dtype));
}

/// Layer normalization and its gradients, in double.
struct ExactNorm {
  static constexpr float eps = 1e-3;

  Values out, grad_input, grad_weight, grad_bias;

  ExactNorm(const Values& x, const Values& weight, const Values& bias, const Values& grad)
      : out(x), grad_input(x), grad_weight(weight.size()), grad_bias(weight.size()) {
    const size_t width = weight.size();

    const auto mean_of = [&](const auto& term) {
      double sum = 0;
      for (size_t i = 0; i < width; ++i) {
        sum += term(i);
      }
      return sum / width;
    };

    for (size_t row = 0; row < x.size(); row += width) {
      const double mean = mean_of([&](size_t i) { return x[row + i]; });
      const double scale =
          1 / std::sqrt(eps + mean_of([&](size_t i) { return std::pow(x[row + i] - mean, 2); }));

      const auto normalized = [&](size_t i) { return (x[row + i] - mean) * scale; };
      const auto slope = [&](size_t i) { return grad[row + i] * weight[i]; };
      const double shift = mean_of(slope);
      const double stretch = mean_of([&](size_t i) { return slope(i) * normalized(i); });

      for (size_t i = 0; i < width; ++i) {
        out[row + i] = normalized(i) * weight[i] + bias[i];
        grad_input[row + i] = scale * (slope(i) - shift - stretch * normalized(i));
        grad_weight[i] += grad[row + i] * normalized(i);
        grad_bias[i] += grad[row + i];
      }
    }
  }
};

struct NormCase {
  Shape shape;
  DType dtype = DType::float32;
  int64_t misalignment = 0;
  bool has_parameters = true;
  double centre = 0;
};

/// `tolerance` is for a float32 sum of a few terms.
void check_layer_norm(const NormCase& task, double tolerance = 5e-6) {
  const auto& [shape, dtype, misalignment, has_parameters, centre] = task;
  const int64_t rows = shape[0];
  const int64_t width = shape[1];

  const Values x = sample(rows * width, 1, dtype, centre - 2, centre + 2);
  const Values grad = sample(rows * width, 2, dtype);
  const Values weight = has_parameters ? sample(width, 3) : Values(width, 1);
  const Values bias = has_parameters ? sample(width, 4) : Values(width, 0);
  const ExactNorm exact(x, weight, bias, grad);

  const detail::RowNorm norm = {
      .input = on_device(x, shape, dtype, misalignment),
      .weight = has_parameters ? on_device(weight, {width}, DType::float32, misalignment) : Tensor(),
      .bias = has_parameters ? on_device(bias, {width}) : Tensor(),
      .eps = ExactNorm::eps,
      .means = empty({rows}, here()),
      .scales = empty({rows}, here())};

  const Guarded out(shape, dtype, misalignment);
  kernels().norm.layer_norm(out.tensor(), norm);
  CHECK_CLOSE(out, exact.out, std::max(tolerance, tolerance_of(dtype)));

  const Guarded grad_input(shape, dtype);
  const Guarded grad_weight({width}, DType::float32, misalignment);
  const Guarded grad_bias({width});
  const Tensor slopes = on_device(grad, shape, dtype, misalignment);

  kernels().norm.layer_norm_backward({grad_input.tensor(), grad_weight.tensor(), grad_bias.tensor()}, norm,
                                     slopes);
  CHECK_CLOSE(grad_input, exact.grad_input, std::max(tolerance, tolerance_of(dtype)));
  CHECK_CLOSE(grad_weight, exact.grad_weight, tolerance * std::sqrt(rows));
  CHECK_CLOSE(grad_bias, exact.grad_bias, tolerance * std::sqrt(rows));

  const Guarded alone({width});
  kernels().norm.layer_norm_backward({.weight = alone.tensor()}, norm, slopes);
  CHECK_EQUAL(alone, values_of(grad_weight.tensor()));
}

}  // namespace

TEST_CASE("softmax and its slopes handle every shape, aligned or not") {
  for_each_layout([](const Shape& shape, DType dtype, int64_t misalignment) {
    check_softmax(sample(count_of(shape), 1, dtype, -8, 8), shape, dtype, misalignment);
  });
}

TEST_CASE("softmax survives large and masked inputs, and keeps NaN in its row") {
  check_softmax({1000, 999, -1000, -1000, -1001, -1002}, {2, 3}, DType::float32, 0);
  check_softmax({-INFINITY, 1, 2, -INFINITY, -INFINITY, -INFINITY}, {2, 3}, DType::float32, 0);
  check_softmax({1, NAN, 2, 1, 2, 3}, {2, 3}, DType::float32, 0);
}

TEST_CASE("layer normalization and its gradients handle every shape, aligned or not") {
  for_each_layout([](const Shape& shape, DType dtype, int64_t misalignment) {
    check_layer_norm({shape, dtype, misalignment});
  });
}

TEST_CASE("layer normalization needs no weight or bias") {
  check_layer_norm({.shape = {5, 19}, .has_parameters = false});
}

TEST_CASE("layer normalization keeps a small variance beside a large mean") {
  // float32 holds the mean to 6e-5. A mean of squares would hold the variance only to 0.06.
  check_layer_norm({.shape = {3, 67}, .centre = 1000}, 3e-4);
}
