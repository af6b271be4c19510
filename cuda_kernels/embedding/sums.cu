// Row-sparse gradients whose sums are written out: packed into a RowSparse, or at the rows' own places.

#include "embedding.h"
#include "sum_launch.cuh"

namespace tandem::detail::cuda {
namespace {

struct PackedTarget {
  int64_t* ids;
  float* values;
  int64_t capacity;
  DistinctIds distinct;
};

template <class List>
__global__ void sum_packed_kernel(const __grid_constant__ List list, Round round) {
  const TableShare share(list);
  const PackedTarget& out = share.target();
  const int64_t width = share.tiling().width;
  await_previous_kernel();

  share.for_each_sum(round, [&](const RowSumPack& sum) {
    const int64_t row = out.distinct.through(sum.position) - 1;
    if (sum.column == 0) out.ids[row] = sum.id;
    store_some(out.values + row * width + sum.column, sum.values, width - sum.column);
  });

  if (round == Round::across_tiles && out.capacity > 0) {
    const int in_use = out.distinct.through(share.tiling().sorted.size() - 1);
    share.for_each_index(in_use, out.capacity, [&](int64_t row) { out.ids[row] = RowSparse::unused; });
  }
}

struct ScatterTarget {
  float* values;
  const int32_t* names;
  int32_t* used_names;
};

template <class List>
__global__ void sum_scattered_kernel(const __grid_constant__ List list, Round round) {
  const TableShare share(list);
  const ScatterTarget& out = share.target();
  const SortedIds& sorted = share.tiling().sorted;
  const int64_t width = share.tiling().width;
  await_previous_kernel();

  share.for_each_sum(round, [&](const RowSumPack& sum) {
    store_some(out.values + sum.id * width + sum.column, sum.values, width - sum.column);
  });
  if (!out.names) return;

  // One round clears all the names, and the next writes those in use.
  if (round == Round::within_tiles) {
    share.for_each_index(0, sorted.dropped - sorted.first_key, [&](int64_t id) { out.used_names[id] = -1; });
  } else {
    share.for_each_index(0, sorted.size(), [&](int position) {
      const uint32_t key = sorted.keys[position];
      if (key == sorted.dropped || key == sorted.key_at(position - 1)) return;

      out.used_names[key - sorted.first_key] = out.names[key - sorted.first_key];
    });
  }
}

}  // namespace

void Embeddings::sum(std::span<const RowSum> sums) {
  PooledVector<SortedIds> sorted;
  for (const RowSum& sum : sums) {
    sorted.push_back(sorted_ids(*sum.table));
  }

  const CountedIds counted = count_distinct(context_, sorted);
  PooledVector<TableTarget<PackedTarget>> targets;

  for (const auto& [table, out] : sums) {
    const int64_t capacity = std::min(table->slots(), table->rows);
    if (!out->defined()) {
      *out = {empty({capacity}, {.dtype = DType::int64, .device = context_.device()}),
              empty({capacity, table->width}, {.device = context_.device()})};
    }

    const DistinctIds& distinct = counted.of_table[targets.size()];
    targets.push_back({table, {out->ids.data<int64_t>(), out->values.data<float>(), capacity, distinct}});
  }

  launch_sums(context_, targets, [&]<class List>(const List& list, Round round) {
    launch(context_, sum_packed_kernel<List>, list.shape(), list, round);
  });
}

void Embeddings::scatter(std::span<const RowScatter> sums) {
  PooledVector<TableTarget<ScatterTarget>> targets;
  for (const auto& [table, values, names, used_names] : sums) {
    targets.push_back(
        {table, {values.data<float>(), data_or_null<int32_t>(names), data_or_null<int32_t>(used_names)}});
  }

  launch_sums(context_, targets, [&]<class List>(const List& list, Round round) {
    launch(context_, sum_scattered_kernel<List>, list.shape(), list, round);
  });
}

}  // namespace tandem::detail::cuda
