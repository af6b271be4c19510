#pragma once

#include <tandem/core/internal/kernels/embedding.h>

#include "../families.h"

namespace tandem::detail::cuda {

struct Embeddings final : Family<EmbeddingKernels> {
  using Family::Family;

  RowSparse sum_by_id(const RowTerms& terms, int64_t table_rows) override;
  RowSparse merge(std::span<const RowSparse> parts, int64_t table_rows) override;
};

}  // namespace tandem::detail::cuda
