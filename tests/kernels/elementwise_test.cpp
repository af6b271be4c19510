#include <cmath>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::MapOp;

namespace {

struct UnaryCase {
  MapOp op;
  double (*reference)(double);
};

double normal_cdf(double x) {
  return std::erfc(-x / std::sqrt(2)) / 2;
}

const std::vector<UnaryCase> unary_cases = {
    {MapOp::neg, [](double x) { return -x; }},
    {MapOp::abs, [](double x) { return std::abs(x); }},
    {MapOp::sign, [](double x) { return double(x > 0) - double(x < 0); }},
    {MapOp::exp, [](double x) { return std::exp(x); }},
    {MapOp::log, [](double x) { return std::log(x); }},
    {MapOp::sqrt, [](double x) { return std::sqrt(x); }},
    {MapOp::sin, [](double x) { return std::sin(x); }},
    {MapOp::cos, [](double x) { return std::cos(x); }},
    {MapOp::tanh, [](double x) { return std::tanh(x); }},
    {MapOp::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {MapOp::relu, [](double x) { return x < 0 ? 0 : x; }},
    {MapOp::softplus, [](double x) { return std::log1p(std::exp(x)); }},
    {MapOp::gelu, [](double x) { return x == -INFINITY ? 0 : x * normal_cdf(x); }},
};

struct BinaryCase {
  MapOp op;
  bool takes_integers;
  double (*reference)(double, double);
};

const std::vector<BinaryCase> binary_cases = {
    {MapOp::add, true, [](double a, double b) { return a + b; }},
    {MapOp::subtract, true, [](double a, double b) { return a - b; }},
    {MapOp::multiply, true, [](double a, double b) { return a * b; }},
    {MapOp::maximum, true, [](double a, double b) { return std::isunordered(a, b) ? NAN : std::max(a, b); }},
    {MapOp::minimum, true, [](double a, double b) { return std::isunordered(a, b) ? NAN : std::min(a, b); }},
    {MapOp::divide, false, [](double a, double b) { return a / b; }},
    {MapOp::power, false, [](double a, double b) { return std::pow(a, b); }},
    {MapOp::relu_backward, false, [](double grad, double y) { return y <= 0 ? 0 : grad; }},
    {MapOp::tanh_backward, false, [](double grad, double y) { return grad * (1 - y * y); }},
    {MapOp::sigmoid_backward, false, [](double grad, double y) { return grad * y * (1 - y); }},
    {MapOp::gelu_backward, false,
     [](double grad, double x) {
       return grad * (normal_cdf(x) + (std::isinf(x) ? 0 : x * std::exp(-x * x / 2) / std::sqrt(2 * M_PI)));
     }},
};

struct CompareCase {
  MapOp op;
  bool (*reference)(double, double);
};

const std::vector<CompareCase> compare_cases = {
    {MapOp::equal, [](double a, double b) { return a == b; }},
    {MapOp::not_equal, [](double a, double b) { return a != b; }},
    {MapOp::less, [](double a, double b) { return a < b; }},
    {MapOp::less_equal, [](double a, double b) { return a <= b; }},
};

const Values special_values = {NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1, 3, 200, -200, 0x1p-100};

/// Every pair of special values, as two lists.
Values special_operand(bool first) {
  const int64_t count = std::ssize(special_values);
  return generate(count * count, [=](int64_t i) { return special_values[first ? i / count : i % count]; });
}

void check_unary(const UnaryCase& test, const Values& x, DType dtype, int64_t misalignment) {
  const int64_t count = std::ssize(x);
  INFO("op ", int(test.op), " on ", count, " of ", to_string(dtype), ", misaligned by ", misalignment);

  const Guarded out({count}, dtype, misalignment);
  run_map(test.op, out.tensor(), on_device(x, {count}, dtype, 2 * misalignment));
  CHECK_CLOSE(out, generate(count, [&](int64_t i) { return test.reference(x[i]); }), tolerance_of(dtype));
}

void check_binary(const BinaryCase& test, const Values& a, const Values& b, DType dtype,
                  int64_t misalignment) {
  const int64_t count = std::ssize(a);
  INFO("op ", int(test.op), " on ", count, " of ", to_string(dtype), ", misaligned by ", misalignment);

  const Values expected = generate(count, [&](int64_t i) {
    const double result = test.reference(a[i], b[i]);
    return dtype == DType::uint8 && result < 0 ? result + 256 : result;
  });

  const Guarded out({count}, dtype);
  run_map(test.op, out.tensor(), on_device(a, {count}, dtype), on_device(b, {count}, dtype, misalignment));
  CHECK_CLOSE(out, expected, tolerance_of(dtype));
}

void check_compare(const CompareCase& test, const Values& a, const Values& b, DType dtype) {
  const int64_t count = std::ssize(a);
  INFO("op ", int(test.op), " on ", count, " of ", to_string(dtype));

  const Guarded out({count}, DType::boolean, count % 2);
  run_map(test.op, out.tensor(), on_device(a, {count}, dtype), on_device(b, {count}, dtype));
  CHECK_EQUAL(out, generate(count, [&](int64_t i) { return test.reference(a[i], b[i]); }));
}

}  // namespace

TEST_CASE("every unary op matches its formula, on NaN and infinity too") {
  for (const UnaryCase& test : unary_cases) {
    for (const DType dtype : floating_dtypes) {
      check_unary(test, sample(37, 1, dtype, -5, 5), dtype, 0);
      check_unary(test, special_values, dtype, 1);
    }
  }
}

TEST_CASE("every binary op matches its formula, on NaN and infinity too") {
  for (const BinaryCase& test : binary_cases) {
    for (const DType dtype : all_dtypes) {
      if (dtype == DType::boolean || (!is_floating(dtype) && !test.takes_integers)) continue;
      check_binary(test, sample_of(dtype, 37, 1), sample_of(dtype, 37, 2), dtype, 0);
    }
    check_binary(test, special_operand(true), special_operand(false), DType::float32, 0);
  }
}

TEST_CASE("every comparison matches its formula, on NaN and infinity too") {
  for (const CompareCase& test : compare_cases) {
    for (const DType dtype : all_dtypes) {
      check_compare(test, sample_of(dtype, 70, 1), sample_of(dtype, 70, 2), dtype);
    }
    for (const DType dtype : floating_dtypes) {
      check_compare(test, special_operand(true), special_operand(false), dtype);
    }
  }
}

TEST_CASE("elementwise ops handle every size, aligned or not") {
  for (const int64_t count : edge_sizes) {
    for (const DType dtype : floating_dtypes) {
      const Values a = sample(count, 1, dtype);
      const Values b = sample(count, 2, dtype);

      for (const int64_t misalignment : {0, 1}) {
        check_unary(unary_cases[0], a, dtype, misalignment);
        check_binary(binary_cases[1], a, b, dtype, misalignment);
      }
      check_compare(compare_cases[2], a, b, dtype);
    }
  }
}

TEST_CASE("either operand may be a number") {
  constexpr int64_t count = 531;

  for (const DType dtype : {DType::float32, DType::bfloat16, DType::int64, DType::int32}) {
    INFO(to_string(dtype));
    const Values x = sample_of(dtype, count, 1);
    const Tensor in = on_device(x, {count}, dtype);
    const Guarded out({count}, dtype);
    const Guarded flags({count}, DType::boolean);

    run_map(MapOp::subtract, out.tensor(), in, 3);
    CHECK_CLOSE(out, generate(count, [&](int64_t i) { return x[i] - 3; }), tolerance_of(dtype));

    run_map(MapOp::subtract, out.tensor(), 3, in);
    CHECK_CLOSE(out, generate(count, [&](int64_t i) { return 3 - x[i]; }), tolerance_of(dtype));

    run_map(MapOp::less, flags.tensor(), 2, in);
    CHECK_EQUAL(flags, generate(count, [&](int64_t i) { return 2 < x[i]; }));
  }
}

TEST_CASE("a number may be an exponent") {
  const Values x = sample(21, 1);
  const Guarded out({21});

  for (const double exponent : {2.0, 3.0, 0.5, 0.0}) {
    run_map(MapOp::power, out.tensor(), on_device(x, {21}), exponent);
    CHECK_CLOSE(out, generate(21, [&](int64_t i) { return std::pow(x[i], exponent); }),
                tolerance_of(DType::float32));
  }
}

TEST_CASE("integer arithmetic is exact and wraps") {
  constexpr int64_t beyond_double = (int64_t{1} << 60) + 1;
  const Tensor wide = tensor<int64_t>({beyond_double, INT64_MAX}, device());
  const Tensor narrow = tensor<int32_t>({INT32_MAX, -7}, device());

  run_map(MapOp::add, wide, wide, 2);
  run_map(MapOp::multiply, narrow, narrow, 2);

  CHECK_EQUAL(wide, tensor<int64_t>({beyond_double + 2, INT64_MIN + 1}));
  CHECK_EQUAL(narrow, tensor<int32_t>({-2, -14}));
}

TEST_CASE("maximum and minimum of booleans are or and and") {
  const Tensor a = on_device({0, 0, 1, 1}, {4}, DType::boolean);
  const Tensor b = on_device({0, 1, 0, 1}, {4}, DType::boolean);
  const Guarded out({4}, DType::boolean);

  run_map(MapOp::maximum, out.tensor(), a, b);
  CHECK_EQUAL(out, Values({0, 1, 1, 1}));

  run_map(MapOp::minimum, out.tensor(), a, b);
  CHECK_EQUAL(out, Values({0, 0, 0, 1}));
}

TEST_CASE("copy converts between any two dtypes") {
  constexpr int64_t count = 67;

  for (const DType from : all_dtypes) {
    for (const DType to : all_dtypes) {
      INFO(to_string(from), " to ", to_string(to));
      const Values x = sample_of(from, count, 1);

      const Values expected = generate(count, [&](int64_t i) -> double {
        if (to == DType::boolean) return x[i] != 0;
        if (to == DType::uint8) return std::fmod(std::trunc(x[i]) + 256, 256);
        return is_floating(to) ? x[i] : std::trunc(x[i]);
      });

      const Guarded out({count}, to);
      kernels().elementwise.copy(out.tensor(), on_device(x, {count}, from));
      CHECK_CLOSE(out, expected, to == DType::bfloat16 ? tolerance_of(to) : 0);
    }
  }
}

TEST_CASE("bfloat16 rounds to the nearest, and ties to even") {
  const Values x = {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-8 + 0x1p-20, NAN, -INFINITY, 0x1.ffp127};
  const Guarded out({6}, DType::bfloat16);

  kernels().elementwise.copy(out.tensor(), on_device(x, {6}));
  CHECK_EQUAL(out, Values({1, 1 + 0x1p-6, 1 + 0x1p-7, NAN, -INFINITY, INFINITY}));
}

TEST_CASE("fill, copy and arange handle every size, aligned or not") {
  for (const int64_t count : edge_sizes) {
    const int64_t misalignment = count % 3;

    for (const DType dtype : all_dtypes) {
      INFO(count, " of ", to_string(dtype));
      const Guarded out({count}, dtype, misalignment);

      const double value = dtype == DType::boolean ? 0 : 5;
      kernels().elementwise.fill(out.tensor(), value);
      CHECK_EQUAL(out, Values(count, value));

      const Values x = sample_of(dtype, count, 1);
      kernels().elementwise.copy(out.tensor(), on_device(x, {count}, dtype));
      CHECK_EQUAL(out, x);
    }

    const Guarded numbers({count}, DType::int64, misalignment);
    kernels().elementwise.arange(numbers.tensor());
    CHECK_EQUAL(numbers, generate(count, [](int64_t i) { return i; }));
  }
}
