#include "term_sums.h"

#include <array>

#include <tandem/core/factories.h>

#include "../families.h"
#include "../summation.h"
#include "../table.h"

namespace tandem::detail::cpu {
namespace {

struct SlotRange {
  int64_t first_slot, slots_per_bag;
  const float *values, *scales, *weights;
  const int32_t* bags;
};

}  // namespace

SortedPairs::SortedPairs(const TableTerms& table) : pairs(table.slots(), table.rows) {
  int64_t slot = 0;

  for (const RowTerms& term : table.terms) {
    with_ids(term.ids, [&, rows = table.rows, padding_id = term.padding_id](const auto* id) {
      for (const auto* end = id + term.ids.numel(); id != end; ++id) {
        pairs.add_if(is_row(*id, rows) & (*id != padding_id), *id, slot++);
      }
    });
  }
  pairs.sort();
}

TermSums::TermSums(const TableTerms& table)
    : pairs_(static_cast<const SortedPairs&>(*table.sorted).pairs),
      memory_(empty({table.slots() + prefetch_distance, int64_t{sizeof(Source)}}, {.dtype = DType::uint8})),
      sources_(static_cast<Source*>(memory_.raw_data())) {
  std::array<SlotRange, TableTerms::most_terms> ranges;
  int count = 0;

  for (int64_t first_slot = 0; const RowTerms& term : table.terms) {
    if (term.ids.numel() == 0) continue;

    ranges[count++] = {first_slot,
                       term.slots_per_bag(),
                       term.values.data<float>(),
                       data_or_null<float>(term.scales),
                       data_or_null<float>(term.weights),
                       data_or_null<int32_t>(term.bags)};
    first_slot += term.ids.numel();
  }

  constexpr int64_t work_of_division = 8;
  parallel_for(pairs_.size(), work_of_division, [&, width = table.width](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      const int64_t source = pairs_.source(position);

      // A binary search without branches, since neighbours come from any term.
      const SlotRange* range = ranges.data();
      for (int left = count; left > 1; left -= left / 2) {
        range += range[left / 2].first_slot <= source ? left / 2 : 0;
      }

      const int64_t slot = source - range->first_slot;
      const int64_t bag = range->bags ? range->bags[slot] : quotient(slot, range->slots_per_bag);
      sources_[position] = {range->values + bag * width, (range->scales ? range->scales[bag] : 1) *
                                                             (range->weights ? range->weights[slot] : 1)};
    }
  });
  if (pairs_.size() > 0)
    std::fill_n(sources_ + pairs_.size(), prefetch_distance, sources_[pairs_.size() - 1]);
}

void TermSums::sum(float* out, int64_t row, int64_t column, int64_t count) const {
  const Source* sources = sources_ + pairs_.start(row);

  sum_rows<8>(out, count, pairs_.start(row + 1) - pairs_.start(row), 1, [=](int64_t i, auto add) {
    prefetch_row<Cache::first>(sources[i + prefetch_distance / 2].values + column, count);
    add(sources[i].values + column, sources[i].weight);
  });
}

}  // namespace tandem::detail::cpu
