// Finds the distinct rows that a rank needs from each owner of a sharded table.
//
// Each id becomes a key that orders it by table, owner and row, so that one sort serves all tables. A key's
// column is then the number of distinct keys between its owner's first and itself.

#include <array>

#include "../families.h"
#include "../indices.cuh"
#include "sorted_ids.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int most_routes = 32;

struct RoutedTable {
  int32_t* wanted;
  int32_t* local_ids;
  int64_t rows, padding_id;
  uint32_t first_key, first_slot;
  uint32_t owners, rows_of_owner, capacity;

  __device__ bool has_padding() const { return padding_id != no_id; }
  __device__ int padding_row() const { return has_padding() ? padding_id % owners * capacity : 0; }
};

struct RoutedTables {
  int count;
  RoutedTable tables[most_routes];

  __device__ const RoutedTable& of_key(uint32_t key) const {
    int table = count - 1;
    while (tables[table].first_key > key) {
      --table;
    }
    return tables[table];
  }
};

/// A matrix of ids, such as some columns of a batch.
struct RoutedLookup {
  const void* ids;
  int64_t row_stride, column_stride;
  int count, columns, first_slot;
  short table;
  bool is_wide;

  __device__ int64_t id(int i) const {
    const int64_t at = i / columns * row_stride + i % columns * column_stride;
    return is_wide ? static_cast<const int64_t*>(ids)[at] : static_cast<const int32_t*>(ids)[at];
  }
};

struct RoutedLookups {
  RoutedLookup of[most_routes];
};

struct CutOffIds {
  const int64_t* of[usual_block];
};

__global__ void check_unused_kernel(const __grid_constant__ CutOffIds ids, FaultRecord faults) {
  await_previous_kernel();
  if (*ids.of[threadIdx.x] != RowSparse::unused) report(faults, {Fault::overflow});
}

/// Each blockIdx.y takes one lookup. The first lookup of a table also clears its `wanted`.
__global__ void routing_keys_kernel(int64_t* keys, const __grid_constant__ RoutedTables tables,
                                    const __grid_constant__ RoutedLookups lookups, FaultRecord faults) {
  const RoutedLookup& lookup = lookups.of[blockIdx.y];
  const RoutedTable& table = tables.tables[lookup.table];
  await_previous_kernel();

  for (int64_t i = thread_number(); i < lookup.count; i += thread_count()) {
    const int64_t id = lookup.id(i);
    const int64_t slot = lookup.first_slot + i;
    int64_t key = -1;

    if (!in_range(id, table.rows)) {
      report(faults, {Fault::bad_id, id, table.rows});
    } else if (id != table.padding_id) {
      const auto row = static_cast<uint32_t>(id);
      key = table.first_key + row % table.owners * table.rows_of_owner + row / table.owners;
    }

    keys[table.first_slot + slot] = key;
    table.local_ids[slot] = table.padding_row();
  }

  if (lookup.first_slot > 0) return;
  for (int64_t i = thread_number(); i < table.owners * table.capacity; i += thread_count()) {
    table.wanted[i] = table.has_padding() && i == table.padding_row() ? table.padding_id / table.owners : -1;
  }
}

/// How many distinct keys are less than `key`, which is at most the one at position `end`.
__device__ int distinct_below(const SortedIds& sorted, const DistinctIds& counts, uint32_t key, int end) {
  int position = 0;
  while (position < end) {
    const int middle = (position + end) / 2;
    sorted.keys[middle] < key ? position = middle + 1 : end = middle;
  }

  return position > 0 ? counts.through(position - 1) : 0;
}

/// A thread for each chunk.
__global__ void place_routed_kernel(const __grid_constant__ RoutedTables tables, SortedIds sorted,
                                    DistinctIds counts, FaultRecord faults) {
  const int chunk = thread_number();
  await_previous_kernel();
  if (chunk >= sorted.chunks) return;

  uint32_t previous = sorted.key_at(chunk * chunk_size - 1);
  int distinct = chunk > 0 ? counts.through(chunk * chunk_size - 1) : 0;
  uint32_t first_of_owner = sorted.dropped;
  int before_owner = 0;

  for (int position = chunk * chunk_size; position < (chunk + 1) * chunk_size; ++position) {
    const uint32_t key = sorted.keys[position];
    if (key == sorted.dropped) return;

    const RoutedTable& table = tables.of_key(key);
    const uint32_t owner = (key - table.first_key) / table.rows_of_owner;
    const uint32_t row = (key - table.first_key) % table.rows_of_owner;

    if (key - row != first_of_owner) {
      first_of_owner = key - row;
      before_owner = distinct_below(sorted, counts, first_of_owner, position);
    }

    const bool is_new = key != previous;
    previous = key;
    distinct += is_new;

    const uint32_t column = table.has_padding() + distinct - 1 - before_owner;
    if (column >= table.capacity) return report(faults, {Fault::overflow});

    const uint32_t place = owner * table.capacity + column;
    if (is_new) table.wanted[place] = row;
    table.local_ids[sorted.slots[position] - table.first_slot] = place;
  }
}

Tensor as_id_matrix(const Tensor& ids) {
  if (ids.dim() == 2) return ids;
  return ids.dim() == 1 ? ids.unsqueeze(1) : ids.reshape({ids.numel(), 1});
}

void make_routing_keys(const Context& context, const Tensor& keys, const RoutedTables& tables,
                       std::span<const Route> routes) {
  RoutedLookups lookups = {};
  PooledVector<Tensor> matrices;
  unsigned count = 0;
  int64_t longest = 1;

  const auto run = [&] {
    const dim3 grid(std::min<int64_t>(ceil_div(longest, usual_block), 8 * context.sm_count()), count);
    launch(context, routing_keys_kernel, {.grid = grid, .block = usual_block}, keys.data<int64_t>(), tables,
           lookups, context.faults());
    count = 0;
  };

  for (short table = 0; table < tables.count; ++table) {
    int first_slot = 0;

    for (const Tensor& given : routes[table].ids) {
      if (count == most_routes) run();

      const int slots = given.numel();
      const Tensor& ids = matrices.emplace_back(as_id_matrix(given));

      lookups.of[count++] = {.ids = ids.raw_data(),
                             .row_stride = ids.strides()[0],
                             .column_stride = ids.strides()[1],
                             .count = slots,
                             .columns = static_cast<int>(ids.size(1)),
                             .first_slot = first_slot,
                             .table = table,
                             .is_wide = ids.dtype() == DType::int64};
      first_slot += slots;
      longest = std::max<int64_t>(longest, slots);
    }
  }
  run();
}

}  // namespace

void Routing::route(std::span<const Route> routes) {
  RoutedTables tables = {};
  int64_t key_count = 0;
  int64_t slots = 0;

  for (const Route& route : routes) {
    const int64_t its_keys = route.owners() * route.most_rows_of_owner();
    if (its_keys > UINT32_MAX) {
      fail("fetch: a table of ", route.table_rows, " rows is beyond a GPU's limit of ",
           UINT32_MAX - route.owners() + 1);
    }
    if (tables.count == most_routes || key_count + its_keys > UINT32_MAX) break;

    tables.tables[tables.count++] = {.wanted = route.wanted.data<int32_t>(),
                                     .local_ids = route.local_ids.data<int32_t>(),
                                     .rows = route.table_rows,
                                     .padding_id = route.padding_id,
                                     .first_key = static_cast<uint32_t>(key_count),
                                     .first_slot = static_cast<uint32_t>(slots),
                                     .owners = static_cast<uint32_t>(route.owners()),
                                     .rows_of_owner = static_cast<uint32_t>(route.most_rows_of_owner()),
                                     .capacity = static_cast<uint32_t>(route.capacity())};
    key_count += its_keys;
    slots += route.local_ids.numel();
  }
  check_id_count(slots);

  const Tensor keys = empty({slots}, {.dtype = DType::int64, .device = context_.device()});
  make_routing_keys(context_, keys, tables, routes);

  if (slots > 0) {
    TableTerms all = {.rows = key_count, .width = 0, .terms = {{.ids = keys}}};
    sort_ids(context_, std::array{&all});

    const SortedIds sorted = sorted_ids(all);
    const CountedIds counted = count_distinct(context_, {&sorted, 1});
    launch(context_, place_routed_kernel, one_thread_each(sorted.chunks), tables, sorted, counted.of_table[0],
           context_.faults());
  }

  if (tables.count < std::ssize(routes)) route(routes.subspan(tables.count));
}

void Routing::check_unused(std::span<const Tensor> ids) {
  for (size_t first = 0; first < ids.size(); first += usual_block) {
    const unsigned count = std::min<size_t>(usual_block, ids.size() - first);
    CutOffIds some = {};

    for (unsigned i = 0; i < count; ++i) {
      some.of[i] = ids[first + i].data<int64_t>();
    }
    launch(context_, check_unused_kernel, {.grid = 1, .block = count}, some, context_.faults());
  }
}

}  // namespace tandem::detail::cuda
