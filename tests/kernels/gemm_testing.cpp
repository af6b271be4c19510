#include "gemm_testing.h"

#include <cmath>
#include <numeric>

namespace tandem::test {
namespace {

DType factor_dtype(const ProductCase& product) {
  return product.precision == Precision::bfloat16 ? DType::bfloat16 : DType::float32;
}

DType out_dtype(const ProductCase& product) {
  return product.float32_out ? DType::float32 : factor_dtype(product);
}

int64_t batches_of(const ProductCase& product) {
  return std::max<int64_t>(product.batches, 1);
}

Shape out_shape(const ProductCase& product) {
  return product.batches > 0 ? Shape{product.batches, product.m, product.n} : Shape{product.m, product.n};
}

double tolerance_of(Precision precision) {
  if (precision == Precision::bfloat16) return 1e-2;
  return precision == Precision::tf32 ? 1e-3 : 1e-5;
}

/// `values` [batches, rows, K] on the device, in the case's layout.
Tensor lay_out(const ProductCase& product, const Values& values, int64_t rows, bool k_major, bool is_shared) {
  const int64_t line_stride = std::max<int64_t>(k_major ? product.k : rows, 1) + product.padding;
  const int64_t row_stride = k_major ? line_stride : 1;
  const int64_t k_stride = k_major ? 1 : line_stride;
  const int64_t matrix = (k_major ? rows : product.k) * line_stride;

  Values memory(batches_of(product) * matrix, NAN);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t row = i / product.k;
    memory[row / rows * matrix + row % rows * row_stride + i % product.k * k_stride] = values[i];
  }

  const Tensor base = on_device(memory, {std::ssize(memory)}, factor_dtype(product), product.misalignment);
  if (product.batches == 0) return detail::strided_view(base, {rows, product.k}, {row_stride, k_stride});
  return detail::strided_view(base, {product.batches, rows, product.k},
                              {is_shared ? 0 : matrix, row_stride, k_stride});
}

std::string relative_fault(const Guarded& output, const Values& expected, double tolerance) {
  const Values actual = values_of(output.tensor());
  double squared_error = 0;
  double squared_norm = 0;

  for (size_t i = 0; i < expected.size(); ++i) {
    squared_error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    squared_norm += expected[i] * expected[i];
  }

  // Compared with itself, an output can differ only by a damaged margin.
  if (squared_error <= tolerance * tolerance * squared_norm) return output.difference(actual, 0);
  return "the relative error is " + std::to_string(std::sqrt(squared_error / squared_norm)) + ": " +
         output.difference(expected, 0);
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const ProductCase& product) {
  stream << out_shape(product) << " over K = " << product.k << " in " << to_string(factor_dtype(product));

  const std::pair<bool, const char*> traits[] = {{product.precision == Precision::tf32, "TF32"},
                                                 {product.a_k_major, "K-major a"},
                                                 {product.b_k_major, "K-major b"},
                                                 {product.float32_out, "float32 out"},
                                                 {product.bias, "bias"},
                                                 {product.relu, "ReLU"},
                                                 {product.mask, "mask"},
                                                 {product.row_sums, "row sums"},
                                                 {product.shared_b, "shared b"}};
  for (const auto& [is_set, name] : traits) {
    if (is_set) stream << ", " << name;
  }
  return stream << ", padding " << product.padding << ", misalignment " << product.misalignment;
}

std::vector<ProductCase> linear_products(LinearShape shape, Precision precision) {
  return {
      {.m = shape.batch, .n = shape.out, .k = shape.in, .precision = precision, .bias = true, .relu = true},
      {.m = shape.batch,
       .n = shape.in,
       .k = shape.out,
       .precision = precision,
       .b_k_major = false,
       .mask = true},
      {.m = shape.out,
       .n = shape.in,
       .k = shape.batch,
       .precision = precision,
       .a_k_major = false,
       .b_k_major = false,
       .float32_out = true,
       .row_sums = true}};
}

std::vector<ProductCase> in_all_layouts(ProductCase product) {
  std::vector<ProductCase> products;
  for (const int layout : {0, 1, 2, 3}) {
    product.a_k_major = layout / 2 == 0;
    product.b_k_major = layout % 2 == 0;
    products.push_back(product);
  }
  return products;
}

ProductTrial::ProductTrial(const ProductCase& product)
    : case_(product),
      a_(sample(batches_of(product) * product.m * product.k, 1, factor_dtype(product))),
      b_(sample((product.shared_b ? 1 : batches_of(product)) * product.n * product.k, 2,
                factor_dtype(product))),
      bias_(product.bias ? sample(product.n, 3) : Values()),
      mask_(product.mask ? sample(product.m * product.n, 4, out_dtype(product)) : Values()),
      out_(out_shape(product), out_dtype(product), product.misalignment),
      row_sums_({product.m}, DType::float32, product.misalignment),
      product_{.out = out_.tensor(),
               .a = lay_out(product, a_, product.m, product.a_k_major, false),
               .b = lay_out(product, b_, product.n, product.b_k_major, product.shared_b).transpose(),
               .tf32 = product.precision == Precision::tf32,
               .relu = product.relu} {
  // What a ReLU has stopped is exactly zero.
  for (size_t i = 2; i < mask_.size(); i += 3) {
    mask_[i] = 0;
  }

  if (product.bias) product_.bias = on_device(bias_, {product.n}, DType::float32, product.misalignment);
  if (product.mask)
    product_.mask = on_device(mask_, out_shape(product), out_dtype(product), product.misalignment);
  if (product.row_sums) product_.row_sums = row_sums_.tensor();
}

Values ProductTrial::expected_out() const {
  return generate(count_of(out_shape(case_)), [&](int64_t i) {
    const int64_t row = i / case_.n;
    const int64_t column = i % case_.n;
    const int64_t b_batch = case_.shared_b ? 0 : row / case_.m;
    const double* a = a_.data() + row * case_.k;
    const double* b = b_.data() + (b_batch * case_.n + column) * case_.k;

    const double sum = std::inner_product(a, a + case_.k, b, case_.bias ? bias_[column] : 0.0);
    const bool is_stopped = (case_.relu && sum < 0) || (case_.mask && mask_[i] <= 0);
    return is_stopped ? 0 : sum;
  });
}

Values ProductTrial::expected_row_sums() const {
  return generate(case_.m, [&](int64_t row) {
    const double* a = a_.data() + row * case_.k;
    return std::accumulate(a, a + case_.k, 0.0);
  });
}

std::string ProductTrial::fault() const {
  std::string fault = relative_fault(out_, expected_out(), tolerance_of(case_.precision));
  if (!fault.empty() || !case_.row_sums) return fault;

  fault = relative_fault(row_sums_, expected_row_sums(), 1e-5);
  return fault.empty() ? fault : "in the row sums, " + fault;
}

void check_product(const ProductCase& product) {
  const ProductTrial trial(product);
  trial.run();

  INFO(product);
  CHECK(trial.fault() == std::string());
}

}  // namespace tandem::test
