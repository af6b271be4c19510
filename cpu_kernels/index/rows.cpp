#include <tandem/core/factories.h>

#include "../families.h"
#include "../summation.h"
#include "../table.h"

namespace tandem::detail::cpu {
namespace {

template <class Id>
void gather_rows(float* out, Table table, const Id* ids, int64_t count, int64_t padding_id) {
  parallel_for(count, table.width, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      table.prefetch(ids[std::min(i + prefetch_distance, end - 1)]);

      float* to = out + i * table.width;
      if (ids[i] == padding_id) {
        std::fill_n(to, table.width, 0.f);
        continue;
      }

      const float* from = table.row(ids[i]);
      for_each_vector(0, table.width,
                      [=](int64_t j, auto active) { store(to + j, load(from + j, active), active); });
    }
  });
}

/// Where each bag begins, and then where the last one ends.
Tensor bounds_of(const Tensor& offsets, const Tensor& end, int64_t slots) {
  const int64_t bags = offsets.numel();
  const Tensor bounds = empty({bags + 1}, {.dtype = DType::int64});

  with_ids(offsets, [&](const auto* first) { std::copy_n(first, bags, bounds.data<int64_t>()); });
  bounds.data<int64_t>()[bags] = end.defined() ? end.item<int64_t>() : slots;
  return bounds;
}

void spread(const BagSpread& job) {
  const int64_t bags = job.offsets.numel(), slots = job.ids.numel();
  const Tensor all_bounds = bounds_of(job.offsets, job.end, slots);
  const int64_t* bounds = all_bounds.data<int64_t>();

  int64_t* ids_in_use = job.ids_in_use.data<int64_t>();
  int32_t* bag_of_slot = job.bag_of_slot.data<int32_t>();
  std::fill_n(ids_in_use, slots, BagSpread::left_out);
  std::fill_n(bag_of_slot, slots, -1);

  with_ids(job.ids, [&](const auto* ids) {
    if (bags > 0 && bounds[0] != 0) throw Error(bad_offset_message(bounds[0], slots));

    for (int32_t bag = 0; bag < bags; ++bag) {
      const int64_t end = bounds[bag + 1];
      if (end < bounds[bag] || end > slots) throw Error(bad_offset_message(end, slots));

      for (int64_t slot = bounds[bag]; slot < end; ++slot) {
        if (ids[slot] == job.padding_id && job.padding_id != no_id) continue;
        ids_in_use[slot] = ids[slot];
        bag_of_slot[slot] = bag;
      }
    }
  });
}

template <class Id>
void pool_bags(const PooledLookup& lookup, const Id* ids) {
  const Table table(lookup.table);
  const Table out(lookup.out);
  const int64_t slots = lookup.ids.numel();
  const int64_t mean_length = slots / std::max<int64_t>(out.rows, 1);
  const int64_t padding_id = lookup.padding_id;
  float* scales = data_or_null<float>(lookup.scales);
  const float* weights = data_or_null<float>(lookup.weights);

  const Tensor all_bounds =
      lookup.offsets.defined() ? bounds_of(lookup.offsets, lookup.end, slots) : Tensor();
  const int64_t* bounds = data_or_null<int64_t>(all_bounds);

  parallel_for(out.rows, (mean_length + 1) * table.width, [=](int64_t begin, int64_t end) {
    for (int64_t bag = begin; bag < end; ++bag) {
      const int64_t first = bounds ? bounds[bag] : bag * mean_length;
      const int64_t length = bounds ? bounds[bag + 1] - first : mean_length;
      float scale = 1;

      if (scales) {
        const int64_t rows = length - std::count(ids + first, ids + first + length, padding_id);
        scale = scales[bag] = rows == 0 ? 0 : 1.f / rows;
      }

      sum_rows<8>(out.row(bag), table.width, length, scale, [=](int64_t slot, auto add) {
        table.prefetch(ids[std::min(first + slot + prefetch_distance, slots - 1)]);

        const int64_t id = ids[first + slot];
        if (id != padding_id) add(table.row(id), weights ? weights[first + slot] : 1);
      });
    }
  });
}

template <class Id>
void score_bags(float* out, Table table, const Id* ids, int64_t length, Table vectors) {
  parallel_for(vectors.rows, length * table.width, [=](int64_t begin, int64_t end) {
    for (int64_t bag = begin; bag < end; ++bag) {
      const float* vector = vectors.row(bag);

      for (int64_t slot = bag * length; slot < (bag + 1) * length; ++slot) {
        table.prefetch(ids[std::min(slot + prefetch_distance, end * length - 1)]);

        const float* row = table.row(ids[slot]);
        Floats sum = {};
        for_each_vector(0, table.width, [&](int64_t j, auto active) {
          sum += load(row + j, active) * load(vector + j, active);
        });
        out[slot] = sum_of_lanes(sum);
      }
    }
  });
}

}  // namespace

void Indexing::select_rows(std::span<const Selection> lookups) {
  for (const Selection& lookup : lookups) {
    with_ids(lookup.ids, [&](const auto* ids) {
      check_ids(ids, lookup.ids.numel(), lookup.table.size(0), lookup.padding_id);
      gather_rows(lookup.out.data<float>(), Table(lookup.table), ids, lookup.ids.numel(), lookup.padding_id);
    });
  }
}

void Indexing::pool_rows(std::span<const PooledLookup> lookups) {
  for (const PooledLookup& lookup : lookups) {
    with_ids(lookup.ids, [&](const auto* ids) {
      check_ids(ids, lookup.ids.numel(), lookup.table.size(0), lookup.padding_id);
      pool_bags(lookup, ids);
    });
  }
}

void Indexing::spread_bags(std::span<const BagSpread> spreads) {
  std::ranges::for_each(spreads, spread);
}

void Indexing::score_rows(const Tensor& out, const Tensor& table, const Tensor& ids, const Tensor& vectors) {
  with_ids(ids, [&](const auto* first) {
    check_ids(first, ids.numel(), table.size(0), no_id);
    score_bags(out.data<float>(), Table(table), first, ids.size(1), Table(vectors));
  });
}

void Indexing::add_rows(const Tensor& table, const RowSparse& rows) {
  const Table sums(table);
  const Table terms(rows.values);
  const int64_t* ids = rows.ids.data<int64_t>();

  parallel_for(rows_in_use(rows.ids), sums.width, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      sums.prefetch(ids[std::min(i + prefetch_distance, end - 1)]);

      float* sum = sums.row(ids[i]);
      const float* term = terms.row(i);
      for_each_vector(0, sums.width, [=](int64_t j, auto active) {
        store(sum + j, load(sum + j, active) + load(term + j, active), active);
      });
    }
  });
}

int64_t rows_in_use(const Tensor& ids) {
  const int64_t* first = ids.data<int64_t>();
  const auto in_use = [](int64_t id) { return id != RowSparse::unused; };
  return std::partition_point(first, first + ids.numel(), in_use) - first;
}

}  // namespace tandem::detail::cpu
