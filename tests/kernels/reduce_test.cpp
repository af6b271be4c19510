#include <cmath>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::ReducedAxis;
using detail::ReduceOp;

namespace {

const std::vector<ReducedAxis> axes = {
    {1, 1, 1},  {1, 17, 1}, {1, 1031, 1}, {1, 8209, 1}, {37, 3, 1},  {5, 64, 1}, {3, 257, 1}, {0, 4, 1},
    {1, 1, 33}, {1, 7, 64}, {1, 131, 5},  {1, 1100, 2}, {1, 3, 263}, {3, 5, 7},  {2, 67, 68}, {2, 4, 0},
};

Tensor input_of(const Values& x, ReducedAxis axis, DType dtype) {
  return on_device(x, {axis.outer, axis.length, axis.inner}, dtype, axis.outer / 2 % 2);
}

/// `reduce` sees the elements of each output in turn.
Values reduced(const Values& x, ReducedAxis axis, const std::function<double(const Values&)>& reduce) {
  return generate(axis.outer * axis.inner, [&](int64_t i) {
    const int64_t first = i / axis.inner * axis.length * axis.inner + i % axis.inner;
    return reduce(generate(axis.length, [&](int64_t j) { return x[first + j * axis.inner]; }));
  });
}

void check_sum(const Values& x, ReducedAxis axis, DType dtype, float scale) {
  INFO("[", axis.outer, ", ", axis.length, ", ", axis.inner, "] of ", to_string(dtype));

  const Values expected = reduced(x, axis, [&](const Values& terms) {
    double total = 0;
    for (const double term : terms) {
      total += term;
    }
    return total * scale;
  });

  const Guarded out({axis.outer, axis.inner}, is_floating(dtype) ? dtype : DType::int64);
  kernels().reduce.reduce(ReduceOp::sum, out.tensor(), input_of(x, axis, dtype), axis, scale);
  CHECK_CLOSE(out, expected, tolerance_of(dtype));
}

void check_argmax(const Values& x, ReducedAxis axis, DType dtype) {
  INFO("[", axis.outer, ", ", axis.length, ", ", axis.inner, "] of ", to_string(dtype));

  const Values expected = reduced(x, axis, [](const Values& values) {
    size_t best = 0;
    for (size_t i = 1; i < values.size() && !std::isnan(values[best]); ++i) {
      if (values[i] > values[best] || std::isnan(values[i])) best = i;
    }
    return best;
  });

  const Guarded out({axis.outer, axis.inner}, DType::int64);
  kernels().reduce.reduce(ReduceOp::argmax, out.tensor(), input_of(x, axis, dtype), axis, 1);
  CHECK_EQUAL(out, expected);
}

void check_max(const Values& x, ReducedAxis axis, DType dtype) {
  INFO("[", axis.outer, ", ", axis.length, ", ", axis.inner, "] of ", to_string(dtype));

  const Values expected = reduced(x, axis, [](const Values& values) {
    double largest = values[0];
    for (const double value : values) {
      if (value > largest || std::isnan(value)) largest = value;
    }
    return largest;
  });

  const Guarded out({axis.outer, axis.inner}, dtype);
  kernels().reduce.reduce(ReduceOp::max, out.tensor(), input_of(x, axis, dtype), axis, 1);
  CHECK_EQUAL(out, expected);
}

int64_t elements_of(ReducedAxis axis) {
  return axis.outer * axis.length * axis.inner;
}

}  // namespace

TEST_CASE("sum scales floats over any axis") {
  for (const ReducedAxis axis : axes) {
    for (const DType dtype : floating_dtypes) {
      check_sum(sample(elements_of(axis), 1, dtype, -1, 3), axis, dtype, 0.3f);
    }
  }
}

TEST_CASE("sum counts integers and booleans in int64") {
  for (const ReducedAxis axis : {ReducedAxis{1, 1031, 1}, {5, 3, 1}, {2, 67, 9}}) {
    for (const DType dtype : {DType::int64, DType::int32, DType::uint8, DType::boolean}) {
      check_sum(sample_of(dtype, elements_of(axis), 1), axis, dtype, 1);
    }
    check_sum(Values(elements_of(axis), INT32_MAX), axis, DType::int32, 1);
  }
}

TEST_CASE("the sum of nothing is zero") {
  for (const ReducedAxis axis : {ReducedAxis{1, 0, 1}, {3, 0, 1}, {2, 0, 5}}) {
    check_sum({}, axis, DType::float32, 1);
    check_sum({}, axis, DType::int32, 1);
  }
}

TEST_CASE("a sum keeps NaN and infinity") {
  const Values x = {1, NAN, 2, 3, INFINITY, 4, INFINITY, -INFINITY, 5};

  check_sum(x, {3, 3, 1}, DType::float32, 1);
  check_sum(x, {1, 3, 3}, DType::float32, 1);
}

TEST_CASE("a long sum stays accurate") {
  // One float accumulator would be wrong in the fourth digit.
  for (const ReducedAxis axis : {ReducedAxis{1, 70001, 1}, {1, 30011, 2}}) {
    check_sum(Values(elements_of(axis), 0.1f), axis, DType::float32, 1);
  }
}

TEST_CASE("a sum repeats bit for bit") {
  for (const ReducedAxis axis : {ReducedAxis{1, 9001, 1}, {1, 1100, 3}}) {
    const Tensor in = input_of(sample(elements_of(axis), 1), axis, DType::float32);
    const Guarded first({axis.inner});
    const Guarded second({axis.inner});

    kernels().reduce.reduce(ReduceOp::sum, first.tensor(), in, axis, 1);
    kernels().reduce.reduce(ReduceOp::sum, second.tensor(), in, axis, 1);
    CHECK_EQUAL(second, values_of(first.tensor()));
  }
}

TEST_CASE("argmax finds the largest over any axis") {
  for (const ReducedAxis axis : axes) {
    check_argmax(sample(elements_of(axis), 1), axis, DType::float32);
  }
}

TEST_CASE("argmax takes the first of equal maxima, in any dtype") {
  for (const ReducedAxis axis : {ReducedAxis{2, 300, 1}, {2, 40, 9}}) {
    for (const DType dtype : all_dtypes) {
      check_argmax(sample_of(is_floating(dtype) ? DType::int32 : dtype, elements_of(axis), 1), axis, dtype);
    }
  }
}

TEST_CASE("argmax ranks NaN above infinity, and both zeros alike") {
  const Values x = {INFINITY, -NAN, NAN, 1,  -INFINITY, -INFINITY, -INFINITY, -INFINITY,
                    -1,       -0.0, 0,   -2, -3,        -2,        -1,        -4};

  for (const DType dtype : floating_dtypes) {
    check_argmax(x, {4, 4, 1}, dtype);
    check_argmax(x, {1, 4, 4}, dtype);
  }
}

TEST_CASE("argmax tells apart int64 values that doubles do not") {
  const Guarded out({}, DType::int64);
  const Tensor in = tensor<int64_t>({INT64_MIN, INT64_MAX - 1, INT64_MAX}, device());

  kernels().reduce.reduce(ReduceOp::argmax, out.tensor(), in, {1, 3, 1}, 1);
  CHECK_EQUAL(out, Values({2}));
}

TEST_CASE("max finds the largest over any axis, in any dtype") {
  for (const ReducedAxis axis : axes) {
    check_max(sample(elements_of(axis), 1, DType::float32, -9, -1), axis, DType::float32);
  }
  for (const ReducedAxis axis : {ReducedAxis{2, 300, 1}, {2, 3, 9}}) {
    for (const DType dtype : all_dtypes) {
      check_max(sample_of(dtype, elements_of(axis), 1), axis, dtype);
    }
  }
}

TEST_CASE("max keeps NaN and both infinities, wherever they stand") {
  for (const int position : {0, 77, 199}) {
    for (const double special : {NAN, INFINITY, -INFINITY}) {
      Values x(200, -INFINITY);
      x[position] = special;

      check_max(x, {1, 200, 1}, DType::float32);
      check_max(x, {1, 50, 4}, DType::bfloat16);
    }
  }
}
