#pragma once

#include <functional>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/tensor_impl.h>

#include "support/testing.h"

// Inputs and expected values are made by plain loops on the host, and reach the device by plain transfers.
namespace tandem::test {

using Values = std::vector<double>;

inline detail::Backend& kernels() {
  return detail::backend(device());
}

/// The kernel of an elementwise op, in the dtype of its output or, if that is boolean, of its last tensor.
template <class... Inputs>
void run_map(detail::MapOp op, const Tensor& out, const Inputs&... inputs) {
  const Operand operands[] = {out, Operand(inputs)...};

  DType dtype = out.dtype();
  for (const Operand& operand : operands) {
    if (operand.is_tensor() && out.dtype() == DType::boolean) dtype = operand.tensor().dtype();
  }
  kernels().elementwise.map(op, dtype, operands);
}

/// None, one, primes, and either side of a vector, a warp and a block.
inline const std::vector<int64_t> edge_sizes = {0, 1, 3, 4, 15, 16, 17, 33, 257, 1031};

inline const std::vector<int64_t> row_widths = {1, 3, 16, 64, 70, 132};

inline const std::vector<DType> floating_dtypes = {DType::float32, DType::bfloat16};
inline const std::vector<DType> id_dtypes = {DType::int32, DType::int64};
inline const std::vector<DType> all_dtypes = {DType::float32, DType::bfloat16, DType::int64,
                                              DType::int32,   DType::uint8,    DType::boolean};

/// For a result that was rounded to `dtype` after a few operations.
double tolerance_of(DType dtype);

int64_t count_of(const Shape& shape);

Values generate(int64_t count, const std::function<double(int64_t)>& value_at);

/// Scattered over [low, high), and exact in `dtype`.
Values sample(int64_t count, int seed, DType dtype = DType::float32, double low = -2, double high = 2);

/// Values that suit any dtype, with many repeats unless it is floating.
Values sample_of(DType dtype, int64_t count, int seed);

Tensor on_host(const Values& values, const Shape& shape, DType dtype = DType::float32);

/// A contiguous tensor on the device that begins `misalignment` elements after an aligned address.
Tensor on_device(const Values& values, const Shape& shape, DType dtype = DType::float32,
                 int64_t misalignment = 0);

Values values_of(const Tensor& contiguous);

/// An output between two margins, which a kernel must leave as they are. It starts out as rubbish.
class Guarded {
 public:
  explicit Guarded(const Shape& shape, DType dtype = DType::float32, int64_t misalignment = 0);

  const Tensor& tensor() const { return inside_; }

  /// Like `test::difference`, but it also reports a damaged margin.
  std::string difference(const Values& expected, double tolerance) const;

 private:
  Tensor whole_;
  Tensor inside_;
  int64_t start_;
};

std::string difference(const Tensor& actual, const Values& expected, double tolerance);

inline std::string difference(const Guarded& actual, const Values& expected, double tolerance) {
  return actual.difference(expected, tolerance);
}

}  // namespace tandem::test
