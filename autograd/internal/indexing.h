#pragma once

#include <tandem/core/tensor.h>

// For ops that are made of indexing. `op` is a literal, and names them in the message of a bad index.
namespace tandem::detail {

/// `gather`, or with `is_shared`, `index_select`. Shapes are not checked.
Tensor take_along(const char* op, const Tensor& x, int64_t dim, const Tensor& index, bool is_shared);

/// Its reverse, in place and without autograd. `out` is contiguous, and has the dtype of `source`.
void put_along(const char* op, const Tensor& out, int64_t dim, const Tensor& index, bool is_shared,
               const Tensor& source, bool adds);

}  // namespace tandem::detail
