#pragma once

#include <tandem/core/tensor.h>

// Indexing, masks and rearrangements. All take any dtype, and give a new tensor.
//
// Indices are int32 or int64. One that is negative or too large is an error like a bad id. Where an index is
// repeated, its terms are taken in their order on every device: sums have the same bits, and in `scatter` the
// last one stays.
namespace tandem {

/// For dim 1: result[i][j] = x[i][index[i][j]]. `index` has the rank of `x`, and is no larger in the other
/// dimensions.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);

// For dim 1: result[i][index[i][j]] = source[i][j], or +=. The rest is `x`.

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, Operand source);
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

// With an `index` of rank 1, which names whole slices along `dim`.

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);

/// int64 [..., classes]
Tensor one_hot(const Tensor& labels, int64_t classes);

/// `value` where the boolean `mask` holds. Both broadcast to `x`.
Tensor masked_fill(const Tensor& x, const Tensor& mask, Operand value);

// Of the last two dimensions. A positive `diagonal` is above the main one.

Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

enum class PadMode { constant, reflect, replicate, circular };

struct PadOptions {
  PadMode mode = PadMode::constant;
  double value = 0;
};

/// `amounts` holds a pair for each dimension from the last on: before it, and after. A negative one crops.
Tensor pad(const Tensor& x, const Shape& amounts, const PadOptions& options = {});

Tensor flip(const Tensor& x, const Shape& dims);

/// Tiles `x`. There is a count for each of its dimensions, and any others come first.
Tensor repeat(const Tensor& x, const Shape& counts);

}  // namespace tandem
