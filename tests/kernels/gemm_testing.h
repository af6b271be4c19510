#pragma once

#include <ostream>

#include "kernel_testing.h"

namespace tandem::test {

/// A product to try. The defaults have the layout of Linear's forward.
struct ProductCase {
  int64_t m, n, k;
  Precision precision = Precision::float32;
  bool a_k_major = true, b_k_major = true;  ///< Whether the factor is contiguous along K.
  bool float32_out = false;                 ///< Even from bfloat16 factors.
  bool bias = false, relu = false, mask = false, row_sums = false;

  int64_t batches = 0;       ///< 0 for matrices without a batch dimension.
  bool shared_b = false;     ///< Every batch has the same `b`, by a stride of 0.
  int64_t padding = 0;       ///< Elements between the lines of each factor.
  int64_t misalignment = 0;  ///< Elements by which every tensor is off an aligned address.
};

std::ostream& operator<<(std::ostream& stream, const ProductCase& product);

inline const std::vector<Precision> all_precisions = {Precision::float32, Precision::tf32,
                                                      Precision::bfloat16};

struct LinearShape {
  int64_t batch, in, out;
};

/// The forward, the input's gradient and the weight's gradient, each with its epilogue.
std::vector<ProductCase> linear_products(LinearShape shape, Precision precision);

/// The sizes of `product` in the four layouts of its factors.
std::vector<ProductCase> in_all_layouts(ProductCase product);

/// A case's tensors on the device, with seeded values. The padding of the factors is NaN.
class ProductTrial {
 public:
  explicit ProductTrial(const ProductCase& product);

  const detail::Gemm& product() const { return product_; }
  void run() const { kernels().gemm.multiply(product_); }

  /// Empty if the outputs' error against float64, relative to their norm, is under 1e-5 for float32, 1e-3 for
  /// TF32 and 1e-2 for bfloat16, and nothing around them was written. Row sums are always held to 1e-5.
  std::string fault() const;

 private:
  Values expected_out() const;
  Values expected_row_sums() const;

  ProductCase case_;
  Values a_, b_, bias_, mask_;  ///< The factors are [batches, rows, K].
  Guarded out_, row_sums_;
  detail::Gemm product_;
};

/// Runs the case once, and checks it.
void check_product(const ProductCase& product);

}  // namespace tandem::test
