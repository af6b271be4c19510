#include <cmath>

#include <tandem/core/internal/backend.h>
#include <tandem/cpu_kernels/gemm/large.h>

#include "support/testing.h"

using namespace tandem;
using detail::cpu::Matrix;
using detail::cpu::MatrixProduct;

namespace {

/// Its rows, or its columns if it is transposed, are padded.
Tensor random_matrix(int64_t rows, int64_t columns, bool transposed) {
  return transposed ? randn({columns, rows + 3}).slice(1, 0, rows).transpose()
                    : randn({rows, columns + 3}).slice(1, 0, columns);
}

Matrix matrix_of(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.stride(0), tensor.stride(1)};
}

/// The worst error over elements picked all across `out`, relative to a typical element.
double worst_error(const detail::Gemm& product) {
  const Matrix a = matrix_of(product.a);
  const Matrix b = matrix_of(product.b);
  const int64_t n = product.out.size(1);
  const int64_t k = product.a.size(1);
  double worst = 0;

  for (int64_t i = product.out.numel() - 1; i >= 0; i -= product.out.numel() / 1500 + 1) {
    double expected = product.bias.defined() ? product.bias.data<float>()[i % n] : 0;
    for (int64_t step = 0; step < k; ++step) {
      expected += double{*a.at(i / n, step)} * *b.at(step, i % n);
    }
    if (product.relu && expected < 0) expected = 0;
    if (product.mask.defined() && product.mask.data<float>()[i] <= 0) expected = 0;

    const double error = std::abs(product.out.data<float>()[i] - expected) / std::sqrt(k);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

detail::Gemm random_product(int64_t m, int64_t n, int64_t k, int layout) {
  return {
      .out = full({m, n}, NAN), .a = random_matrix(m, k, layout & 1), .b = random_matrix(k, n, layout & 2)};
}

}  // namespace

TEST_CASE("products of several blocks, and those left to a library, are right in every layout") {
  for (const Shape& sizes : {Shape{541, 131, 1031}, Shape{1031, 1033, 1039}, Shape{4099, 521, 1031}}) {
    for (int layout = 0; layout < 4; ++layout) {
      INFO(sizes, " in layout ", layout);
      detail::Gemm product = random_product(sizes[0], sizes[1], sizes[2], layout);
      product.bias = randn({sizes[1]});
      product.relu = layout % 2 == 0;
      product.mask = randn(product.out.shape());

      detail::cpu_backend().gemm.multiply(product);
      CHECK(worst_error(product) < 1e-5);
    }
  }
}

TEST_CASE("Eigen stands in for oneDNN in every layout") {
  for (int layout = 0; layout < 4; ++layout) {
    const detail::Gemm product = random_product(67, 45, 131, layout);

    multiply_with_eigen(MatrixProduct{.m = 67,
                                      .n = 45,
                                      .k = 131,
                                      .a = matrix_of(product.a),
                                      .b = matrix_of(product.b),
                                      .out = product.out.data<float>(),
                                      .out_stride = 45});
    CHECK(worst_error(product) < 1e-5);
  }
}
