#include <tandem/core/factories.h>
#include <tandem/core/internal/kernels/embedding.h>

#include "../families.h"
#include "../summation.h"
#include "../table.h"
#include "id_sort.h"

namespace tandem::detail::cpu {
namespace {

/// A row to add, and its weight.
struct Term {
  const float* values;
  float weight;
};

/// One row for each id: the sum of `term_of(source)` over its pairs.
template <class TermOf>
RowSparse sum_groups(IdSort& pairs, int64_t width, TermOf term_of) {
  const int64_t groups = pairs.sort();
  RowSparse sums = {empty({groups}, {.dtype = DType::int64}), empty({groups, width})};
  auto* ids = sums.ids.data<int64_t>();
  auto* values = sums.values.data<float>();
  const int64_t last = pairs.size() - 1;

  // Threads share the pairs evenly, not the groups: a few frequent ids hold most of the pairs.
  parallel_for(pairs.size(), width, [&](int64_t begin, int64_t end) {
    for (int64_t group = pairs.first_group_from(begin); pairs.start(group) < end; ++group) {
      const int64_t first = pairs.start(group);
      ids[group] = pairs.id(first);
      prefetch_row(values + std::min(group + prefetch_distance, groups - 1) * width, width);

      sum_rows(values + group * width, width, pairs.start(group + 1) - first, 1, [&](int64_t i, auto add) {
        prefetch_row(term_of(pairs.source(std::min(first + i + prefetch_distance, last))).values, width);

        const Term term = term_of(pairs.source(first + i));
        add(term.values, term.weight);
      });
    }
  });
  return sums;
}

class Kernels final : public EmbeddingKernels {
 public:
  RowSparse sum_by_id(const RowTerms& terms, int64_t table_rows) override {
    const Tensor& ids = terms.ids;
    const Table grads(terms.values);
    const float* scales = data_or_null<float>(terms.scales);
    const float* weights = data_or_null<float>(terms.weights);
    const int64_t length = grads.rows == 0 ? 0 : ids.numel() / grads.rows;
    IdSort pairs(ids.numel(), table_rows);

    with_ids(ids, [&](const auto* id) {
      for (int64_t bag = 0; bag < grads.rows; ++bag) {
        for (int64_t slot = 0; slot < length; ++slot, ++id) {
          pairs.add_if(is_row(*id, table_rows) & (*id != terms.padding_id), *id, bag * length + slot);
        }
      }
    });

    return sum_groups(pairs, grads.width, [=](int64_t slot) {
      const int64_t bag = slot / length;
      return Term{grads.row(bag), (scales ? scales[bag] : 1) * (weights ? weights[slot] : 1)};
    });
  }

  RowSparse merge(std::span<const RowSparse> parts, int64_t table_rows) override {
    int64_t total = 0;
    for (const RowSparse& part : parts) {
      total += rows_in_use(part.ids);
    }

    IdSort pairs(total, table_rows);
    const Tensor addresses = empty({total}, {.dtype = DType::int64});
    auto* sources = static_cast<const float**>(addresses.raw_data());

    for (const RowSparse& part : parts) {
      const int64_t* ids = part.ids.data<int64_t>();
      const Table values(part.values);

      for (int64_t row = 0, rows = rows_in_use(part.ids); row < rows; ++row) {
        sources[pairs.size()] = values.row(row);
        pairs.add_if(true, ids[row], pairs.size());
      }
    }

    return sum_groups(pairs, parts[0].values.size(1), [=](int64_t source) {
      return Term{sources[source], 1};
    });
  }
};

}  // namespace

std::unique_ptr<EmbeddingKernels> make_embedding_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
