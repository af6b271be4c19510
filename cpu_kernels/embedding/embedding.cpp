#include <tandem/core/factories.h>

#include "../families.h"
#include "../table.h"
#include "term_sums.h"

namespace tandem::detail::cpu {
namespace {

RowSparse sum_table(const TableTerms& table) {
  const TermSums sums(table);
  RowSparse result = {empty({sums.rows()}, {.dtype = DType::int64}), empty({sums.rows(), table.width})};
  int64_t* ids = result.ids.data<int64_t>();
  const Table out(result.values);

  sums.share_rows(table.width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      out.prefetch(row + prefetch_distance);
      ids[row] = sums.id(row);
      sums.sum(out.row(row), row, 0, out.width);
    }
  });
  return result;
}

void scatter_table(const RowScatter& scatter) {
  const TermSums sums(*scatter.table);
  const Table out(scatter.values);
  const int32_t* names = data_or_null<int32_t>(scatter.names);
  int32_t* used_names = data_or_null<int32_t>(scatter.used_names);
  if (names) std::fill_n(used_names, out.rows, -1);

  sums.share_rows(out.width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      out.prefetch(sums.id(std::min(row + prefetch_distance, end - 1)));

      const int64_t id = sums.id(row);
      if (names) used_names[id] = names[id];
      sums.sum(out.row(id), row, 0, out.width);
    }
  });
}

class Kernels final : public EmbeddingKernels {
 public:
  void sort(std::span<TableTerms* const> tables) override {
    for (TableTerms* table : tables) {
      table->sorted = std::allocate_shared<SortedPairs>(PooledAllocator<SortedPairs>(), *table);
    }
  }

  void sum(std::span<const RowSum> sums) override {
    for (const auto& [table, out] : sums) {
      *out = sum_table(*table);
    }
  }

  void scatter(std::span<const RowScatter> sums) override { std::ranges::for_each(sums, scatter_table); }
};

}  // namespace

std::unique_ptr<EmbeddingKernels> make_embedding_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
