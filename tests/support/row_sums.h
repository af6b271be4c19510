#pragma once

#include <array>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/kernels/embedding.h>

namespace tandem::test {

/// Sorts and sums a table's terms, on their device.
inline RowSparse sum_terms(const std::vector<detail::RowTerms>& terms, int64_t table_rows) {
  detail::EmbeddingKernels& kernels = detail::backend(terms.front().values).embedding;
  detail::TableTerms table = {table_rows, terms.front().values.size(1), {terms.begin(), terms.end()}};
  RowSparse rows;

  kernels.sort(std::array{&table});
  kernels.sum(std::array{detail::RowSum{&table, &rows}});
  return rows;
}

inline RowSparse sum_by_id(const detail::RowTerms& terms, int64_t table_rows) {
  return sum_terms({terms}, table_rows);
}

inline RowSparse sum_parts(const std::vector<RowSparse>& parts, int64_t table_rows) {
  std::vector<detail::RowTerms> terms;
  terms.reserve(parts.size());

  for (const RowSparse& part : parts) {
    terms.push_back({.ids = part.ids, .values = part.values, .padding_id = RowSparse::unused});
  }
  return sum_terms(terms, table_rows);
}

}  // namespace tandem::test
