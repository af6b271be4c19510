#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;
using detail::MapOp;

namespace {

struct Layout {
  Shape shape;
  Shape strides;

  /// Where element `i` of a row-major walk over `whole` lies, with NumPy's broadcasting.
  int64_t offset_of(int64_t i, const Shape& whole) const {
    int64_t offset = 0;

    for (size_t back = 1; back <= shape.size(); ++back) {
      const int64_t size = whole[whole.size() - back];
      const size_t dim = shape.size() - back;
      if (shape[dim] > 1) offset += i % size * strides[dim];
      i /= size;
    }
    return offset;
  }

  int64_t extent() const { return offset_of(count_of(shape) - 1, shape) + 1; }

  Tensor view(const Tensor& memory) const { return detail::strided_view(memory, shape, strides); }
};

Layout dense(const Shape& shape) {
  return {shape, detail::contiguous_strides(shape)};
}

struct Case {
  const char* name;
  Layout out, a, b;
};

std::vector<Case> cases() {
  const Shape rank_8 = {2, 2, 2, 2, 2, 2, 2, 3};

  return {
      {"scalars", dense({}), dense({}), dense({})},
      {"a scalar tensor", dense({5, 7}), dense({}), dense({5, 7})},
      {"a row", dense({5, 20}), dense({5, 20}), dense({20})},
      {"a column", dense({5, 20}), dense({5, 1}), dense({5, 20})},
      {"a row and a column", dense({3, 523}), dense({1, 523}), dense({3, 1})},
      {"a middle dimension", dense({3, 4, 8}), dense({3, 1, 8}), dense({4, 1})},
      {"an expanded input", dense({4, 6}), {{4, 6}, {0, 1}}, {{4, 6}, {1, 0}}},
      {"a transposed input", dense({35, 18}), {{35, 18}, {1, 35}}, dense({35, 18})},
      {"a transposed output", {{18, 35}, {1, 18}}, dense({18, 35}), dense({35})},
      {"a transposed batch", dense({2, 17, 33}), {{2, 17, 33}, {600, 1, 17}}, dense({33})},
      {"a wide transposed input", dense({70, 3}), {{70, 3}, {1, 71}}, dense({3})},
      {"padded rows", {{6, 8}, {12, 1}}, {{6, 8}, {9, 1}}, {{6, 8}, {16, 1}}},
      {"steps", {{515}, {2}}, {{515}, {3}}, dense({515})},
      {"eight dimensions", dense(rank_8), {rank_8, {1, 2, 4, 8, 16, 32, 64, 128}}, dense({2, 1, 2, 1, 3})},
  };
}

/// Checks the gaps in the output too.
void check_layout(const Case& test, DType dtype, DType out_dtype,
                  const std::function<void(const Tensor& out, const Tensor& a, const Tensor& b)>& kernel,
                  double (*reference)(double, double)) {
  INFO(std::string(test.name), ", ", to_string(dtype), " to ", to_string(out_dtype));
  const Shape& shape = test.out.shape;
  const Values a = sample(test.a.extent(), 1, DType::int32, 10, 60);
  const Values b = sample(test.b.extent(), 2, DType::int32, 0, 10);
  const Guarded out({test.out.extent()}, out_dtype);

  Values expected = values_of(out.tensor());
  for (int64_t i = 0; i < count_of(shape); ++i) {
    expected[test.out.offset_of(i, shape)] =
        reference(a[test.a.offset_of(i, shape)], b[test.b.offset_of(i, shape)]);
  }

  kernel(test.out.view(out.tensor()), test.a.view(on_device(a, {test.a.extent()}, dtype)),
         test.b.view(on_device(b, {test.b.extent()}, dtype)));
  CHECK_EQUAL(out, expected);
}

}  // namespace

TEST_CASE("copy and fill follow strides and broadcast") {
  const auto copy = [](auto& out, auto& a, auto&) { kernels().elementwise.copy(out, a); };
  const auto fill = [](auto& out, auto&, auto&) { kernels().elementwise.fill(out, 3); };
  const auto first = [](double a, double) { return a; };

  for (const Case& test : cases()) {
    check_layout(test, DType::float32, DType::float32, copy, first);
    check_layout(test, DType::uint8, DType::int64, copy, first);
    check_layout(test, DType::float32, DType::bfloat16, fill, [](double, double) { return 3.0; });
  }
}

TEST_CASE("unary, binary and compare follow strides and broadcast") {
  const auto negate = [&](auto& out, auto& a, auto&) { run_map(detail::MapOp::neg, out, a); };
  const auto subtract = [&](auto& out, auto& a, auto& b) { run_map(MapOp::subtract, out, a, b); };
  const auto below = [&](auto& out, auto& a, auto&) { run_map(detail::MapOp::less, out, a, 35); };

  for (const Case& test : cases()) {
    check_layout(test, DType::float32, DType::float32, negate, [](double a, double) { return -a; });
    check_layout(test, DType::int32, DType::boolean, below, [](double a, double) { return double(a < 35); });

    for (const DType dtype : {DType::float32, DType::bfloat16, DType::int64}) {
      check_layout(test, dtype, dtype, subtract, [](double a, double b) { return a - b; });
    }
  }
}

TEST_CASE("where follows the strides of three inputs, in any dtype") {
  const auto choose = [](auto& out, auto& a, auto& b) {
    const Tensor condition = empty(a.shape(), here(DType::boolean));
    run_map(MapOp::less, condition, a, 35);
    run_map(MapOp::where, out, condition, a, b);
  };

  for (const Case& test : cases()) {
    for (const DType dtype : {DType::float32, DType::bfloat16, DType::int64, DType::int32, DType::uint8}) {
      check_layout(test, dtype, dtype, choose, [](double a, double b) { return a < 35 ? a : b; });
    }
  }
}

TEST_CASE("the output may be an input") {
  constexpr int64_t count = 600;

  for (const DType dtype : floating_dtypes) {
    const Values x = sample(count, 1, DType::int32, -9, 9);
    const Tensor whole = on_device(x, {count}, dtype);
    const Tensor even = detail::strided_view(whole, {count / 2}, {2});

    run_map(MapOp::multiply, whole, whole, whole);
    run_map(detail::MapOp::neg, even, even);
    CHECK_EQUAL(whole, generate(count, [&](int64_t i) { return (i % 2 == 0 ? -1 : 1) * x[i] * x[i]; }));
  }
}

TEST_CASE("an empty output of any rank is left alone") {
  for (const Shape& shape : {Shape{0, 5}, Shape{3, 0, 5}}) {
    const Guarded out(shape);

    run_map(MapOp::add, out.tensor(), out.tensor(), on_device(sample(5, 1), {5}));
    CHECK_EQUAL(out, Values());
  }
}
