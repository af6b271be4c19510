#pragma once

#include <tandem/autograd/ops.h>

// Attention for layers. `layer` is the identity by which their dropout is drawn.
namespace tandem::detail {

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
              uint64_t layer);

/// Attention over `packed` [batch, length, 3 * width], whose rows each hold a query, a key and a value for
/// every head. It gives [batch, length, width]. Unlike with slices, neither direction copies anything.
Tensor self_attention(const Tensor& packed, int64_t heads, const AttentionOptions& options, uint64_t layer);

}  // namespace tandem::detail
