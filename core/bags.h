#pragma once

#include <tandem/core/tensor.h>

namespace tandem {

/// Lists of ids of any length, one after another, as PyTorch's `embedding_bag` takes them.
struct Bags {
  Tensor ids;           ///< int32 or int64 [slots]
  Tensor offsets = {};  ///< int32 or int64 [bags]: where each begins, from 0. It ends where the next begins.
  Tensor weights = {};  ///< float32 [slots], if each row is to be multiplied first.

  /// An integer scalar: where the last bag ends, if not with `ids`. A loader leaves room after it on a GPU,
  /// since a graph needs fixed sizes.
  Tensor end = {};
};

}  // namespace tandem
