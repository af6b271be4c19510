// GCC 12 warns about the deliberately undefined vectors in its own AVX-512 header.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <Eigen/Core>

#include "large.h"

namespace tandem::detail::cpu {
namespace {

template <int order>
using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, order>;

template <class Plain>
using View = Eigen::Map<Plain, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class Function>
void with_view(Matrix matrix, int64_t rows, int64_t columns, Function function) {
  if (matrix.column_stride == 1) {
    function(View<const Dense<Eigen::RowMajor>>(matrix.values, rows, columns, matrix.row_stride));
  } else {
    function(View<const Dense<Eigen::ColMajor>>(matrix.values, rows, columns, matrix.column_stride));
  }
}

}  // namespace

void multiply_with_eigen(const MatrixProduct& product) {
  View<Dense<Eigen::RowMajor>> out(product.out, product.m, product.n, product.out_stride);

  with_view(product.a, product.m, product.k, [&](const auto& a) {
    with_view(product.b, product.k, product.n, [&](const auto& b) {
      if (product.accumulates) {
        out.noalias() += a * b;
      } else {
        out.noalias() = a * b;
      }
    });
  });
}

}  // namespace tandem::detail::cpu
