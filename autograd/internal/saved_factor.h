#pragma once

#include <tandem/autograd/record.h>
#include <tandem/core/internal/rounded.h>
#include <tandem/core/internal/sharded_storage.h>

namespace tandem::detail {

/// One side of a product, in the product's `dtype` and kept for backward.
class SavedFactor {
 public:
  /// A fully sharded parameter is kept as it is, since a copy would hold all of it until backward.
  SavedFactor(const Tensor& x, DType dtype) : dtype_(dtype), x_(sharded_storage(x) ? x : converted(x)) {}

  Tensor operator*() const { return converted(*x_); }

 private:
  Tensor converted(const Tensor& x) const {
    if (x.dtype() == dtype_) return x;
    return dtype_ == DType::bfloat16 ? rounded(x) : x.detach().to(dtype_);
  }

  DType dtype_;
  autograd::Saved x_;
};

}  // namespace tandem::detail
