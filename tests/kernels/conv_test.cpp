// The kernels at sizes that take each of their paths, against the same arithmetic in simple ops on the CPU.

#include "conv_testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// What each tap of the windows sees: [N, channels, rows, columns].
Tensors taps_of(Tensor x, int64_t size, int64_t stride, int64_t padding, double filler,
                int64_t dilation = 1) {
  for (const int dim : {2, 3}) {
    Shape shape = x.shape();
    shape[dim] = padding;
    x = cat({full(shape, filler), x, full(shape, filler)}, dim);
  }

  Tensors taps;
  const int64_t reach = (size - 1) * dilation;
  for (int64_t i = 0; i <= reach; i += dilation) {
    for (int64_t j = 0; j <= reach; j += dilation)
      taps.push_back(x.slice(2, i, x.size(2) - reach + i, stride).slice(3, j, x.size(3) - reach + j, stride));
  }
  return taps;
}

struct ConvolutionCase {
  Shape input;
  int64_t filters, size, stride = 1, padding = 0, dilation = 1, groups = 1;

  Tensor by_simple_ops(const Tensors& in) const {
    const Tensors taps = taps_of(in[0], size, stride, padding, 0, dilation);
    const Tensor weight = in[1].reshape({groups, filters / groups, -1, size * size});

    Tensor y = zeros({});
    for (int64_t tap = 0; tap < size * size; ++tap)
      y = y + matmul(weight.select(3, tap), taps[tap].reshape({input[0], groups, input[1] / groups, -1}));
    return y.reshape({input[0], filters, taps[0].size(2), -1});
  }

  Tensor operator()(const Tensors& in) const {
    return conv2d(in[0], in[1], {},
                  {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
  }
};

/// No two values within 5 by 5 pixels are equal, so a window has one maximum.
Tensor without_ties(const Shape& shape) {
  std::vector<float> values;
  for (int64_t plane = 0; plane < shape[0] * shape[1]; ++plane) {
    for (int64_t pixel = 0; pixel < shape[2] * shape[3]; ++pixel)
      values.push_back((pixel / shape[3] % 5 * 35 + pixel % shape[3] % 5 * 7 + plane * 3) % 25 - 20);
  }
  return tensor(values).reshape(shape);
}

}  // namespace

TEST_CASE("convolutions of every shape and precision, through the library and through our products") {
  const ConvolutionCase cases[] = {
      {.input = {1, 1, 1, 1}, .filters = 1, .size = 1},
      {.input = {3, 1, 19, 17}, .filters = 5, .size = 3, .padding = 1},
      {.input = {2, 16, 5, 7}, .filters = 24, .size = 3, .padding = 1},
      {.input = {2, 17, 7, 5}, .filters = 3, .size = 2, .stride = 3, .padding = 3},
      {.input = {2, 16, 7, 7},
       .filters = 6,
       .size = 3,
       .stride = 2,
       .padding = 1,
       .dilation = 2,
       .groups = 2},
      {.input = {1, 8, 4, 4}, .filters = 8, .size = 3, .padding = 1, .groups = 8},
      {.input = {3, 19, 5, 4}, .filters = 19, .size = 2, .stride = 2, .padding = 1, .groups = 19},
      {.input = {2, 4, 1, 1}, .filters = 2, .size = 3, .padding = 1, .groups = 2}};

  for (const ConvolutionCase& op : cases) {
    const Tensors inputs = {eighths(op.input),
                            eighths({op.filters, op.input[1] / op.groups, op.size, op.size})};
    const Tensors expected = results_of([&](const Tensors& in) { return op.by_simple_ops(in); }, inputs);

    for (const ProductKernel kernel : {ProductKernel::automatic, ProductKernel::cuda_core}) {
      const test::Arithmetic float32(Precision::float32, kernel);
      compare(op, expected, inputs, DType::float32, 0);
      compare(op, expected, inputs, DType::float32, 0, 1);

      const test::Arithmetic bfloat16(Precision::bfloat16, kernel);
      compare(op, expected, inputs, DType::bfloat16, 0);
    }

    const test::Arithmetic tf32(Precision::tf32);
    compare(op, expected, inputs, DType::float32, 0);
  }
}

TEST_CASE("threads share a convolution, a pooling and a BatchNorm of many images") {
  if (!test::device().is_cpu()) return;

  const ConvolutionCase op = {.input = {7, 66, 13, 11}, .filters = 34, .size = 3, .padding = 1};
  const Tensors inputs = {eighths(op.input), eighths({34, 66, 3, 3})};
  const Tensors expected = results_of([&](const Tensors& in) { return op.by_simple_ops(in); }, inputs);

  const Op others = [](const Tensors& in) { return max_pool2d(fused_batch_norm(in), 2); };
  const Tensors other_inputs = {randn({7, 66, 25, 25}), randn({66}), randn({66})};
  const int threads_before = num_threads();

  set_num_threads(1);
  const Tensors on_one_thread = results_of(others, other_inputs);

  set_num_threads(3);
  compare(op, expected, inputs, DType::float32, 0);
  compare(others, on_one_thread, other_inputs, DType::float32, 0);
  set_num_threads(threads_before);
}

TEST_CASE("pooling of packed, ragged and unaligned channels") {
  struct Case {
    Shape input;
    int64_t size, stride, padding;
  };

  for (const Case& of :
       {Case{{1, 1, 1, 1}, 1, 1, 0}, Case{{3, 16, 9, 11}, 2, 2, 0}, Case{{2, 19, 7, 6}, 3, 2, 1},
        Case{{2, 8, 7, 6}, 2, 3, 1}, Case{{1, 8, 5, 5}, 4, 1, 2}}) {
    const Pool2dOptions options = {.stride = of.stride, .padding = of.padding};
    const Tensors inputs = {without_ties(of.input)};

    const auto folded = [&](double filler, Tensor (*combine)(Operand, Operand), double scale) {
      return results_of(
          [&](const Tensors& in) {
            Tensor y = full({}, filler);
            for (const Tensor& tap : taps_of(in[0], of.size, of.stride, of.padding, filler))
              y = combine(y, tap);
            return y * scale;
          },
          inputs);
    };
    const Tensors maxima = folded(-100, maximum, 1);
    const Tensors means = folded(0, operator+, 1.0 / (of.size * of.size));

    for (const DType dtype : floating_dtypes) {
      for (const int64_t offset : {0, 1}) {
        compare([&](const Tensors& in) { return max_pool2d(in[0], of.size, options); }, maxima, inputs, dtype,
                0, offset);
        compare([&](const Tensors& in) { return avg_pool2d(in[0], of.size, options); }, means, inputs, dtype,
                1e-6, offset);
      }
    }
  }
}

TEST_CASE("max pooling passes NaN on, and gives a tie's gradient to the first") {
  const Tensor x =
      tensor({1, 1, NAN, 5, -INFINITY, -INFINITY}, test::device()).reshape({1, 1, 1, 6}).requires_grad_();
  const Tensor y = max_pool2d(x, {1, 2});
  y.backward(ones(y.shape(), test::here()));

  CHECK_EQUAL(y.reshape({3}), tensor({1, NAN, -INFINITY}));
  CHECK_EQUAL(x.grad().reshape({6}), tensor({1, 0, 1, 0, 1, 0}));
}

TEST_CASE("pooling takes more images than a grid has rows") {
  const Tensor x = rand({65'537, 1, 1, 2});
  const Tensor y = global_max_pool2d(x.to(test::device()));
  CHECK_EQUAL(y, maximum(x.select(3, 0), x.select(3, 1)).reshape({-1, 1}));
}
