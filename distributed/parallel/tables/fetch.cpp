// A fetch, for all the tables of one group at once:
//
//   1. The hosts tell each other how many rows they have room for, from each owner.
//   2. Each rank finds the distinct rows that it needs, and sends their numbers to the owners.
//   3. The owners select those rows, and send them back.

#include <algorithm>
#include <numeric>
#include <utility>

#include <tandem/autograd/internal/compute.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/row_demand.h>
#include <tandem/core/profiler.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/tables/shard.h>
#include <tandem/distributed/sharded_table.h>

namespace tandem::detail {
namespace {

/// One table's part in a fetch.
struct TableFetch {
  Tensor weight;
  TableShard* shard;
  PooledVector<Tensor> ids = {};
  PooledVector<dist::Fetched*> results = {};  ///< One for each of `ids`.

  PooledVector<int64_t> capacities = {};  ///< For each rank: the rows that it gets from every owner.
  Tensor rows = {};                       ///< [owners, capacity, width]

  int64_t slots() const {
    return std::accumulate(ids.begin(), ids.end(), int64_t{0},
                           [](int64_t sum, const Tensor& some) { return sum + some.numel(); });
  }
};

void check_lookup_ids(const dist::Lookup& lookup) {
  const Tensor& weight = lookup.table.weight;
  const Tensor& ids = lookup.ids;

  if (const dist::Group& group = lookup.table.group; group.size() > 1 && weight.device() != group.device()) {
    fail("fetch: the table was moved to ", weight.device(), ", but its group '", group.name(), "' is on ",
         group.device());
  }
  if (!ids.defined()) return;

  check_indices("fetch", "ids", ids);
  if (ids.device() != weight.device()) {
    fail("fetch: ids ", ids.shape(), " are on ", ids.device(), ", but the table is on ", weight.device());
  }
}

/// Ids that the GPU made are read back to be counted, or under capture get room for the worst case.
int64_t capacity_for(const TableFetch& table) {
  const TableShard& shard = *table.shard;
  const Device device = shard.group.device();
  const bool is_capturing = backend(device).runtime.is_capturing();

  RowDemand demand = {{}, shard.owned->whole, shard.group.size(), shard.padding_id};
  for (const Tensor& ids : table.ids) {
    const Tensor mirror = host_mirror(ids);
    if (mirror.defined() || !is_capturing)
      demand.host_ids.push_back(mirror.defined() ? mirror : ids.to(Device::cpu()));
  }

  const auto room = demand.host_ids.size() == table.ids.size() ? room_for(demand, device) : std::nullopt;
  const int64_t rows = room.value_or(worst_case_rows(table.slots(), demand.table_rows, demand.owners));
  return rows + (shard.padding_id != no_id);
}

/// The message of a rank: whether it is capturing, and then four numbers for each table.
struct Announcement {
  enum Field { number, rows, width, capacity, fields };

  Tensor numbers;

  int64_t tables() const { return numbers.numel() / fields; }
  int64_t& is_capturing() const { return *numbers.data<int64_t>(); }
  int64_t& of(int64_t table, Field field) const {
    return numbers.data<int64_t>()[1 + table * fields + field];
  }

  bool has_tables_of(const Announcement& other) const {
    bool are_same = tables() == other.tables();
    for (int64_t table = 0; are_same && table < tables(); ++table) {
      are_same = of(table, number) == other.of(table, number);
    }
    return are_same;
  }

  std::string description() const {
    std::string list;
    for (int64_t table = 0; table < tables(); ++table) {
      list +=
          text(table > 0 ? ", " : "", "#", of(table, number), " ", Shape{of(table, rows), of(table, width)});
    }
    return list;
  }
};

void agree_on_capacities(const dist::Group& group, std::span<TableFetch> tables) {
  const Announcement mine = {empty({1 + std::ssize(tables) * Announcement::fields}, {.dtype = DType::int64})};
  mine.is_capturing() = backend(group.device()).runtime.is_capturing();

  for (int64_t index = 0; const TableFetch& table : tables) {
    mine.of(index, Announcement::number) = table.shard->number;
    mine.of(index, Announcement::rows) = table.shard->owned->whole;
    mine.of(index, Announcement::width) = table.weight.size(1);
    mine.of(index++, Announcement::capacity) = capacity_for(table);
  }

  const PooledVector<Tensor> all = group.impl().all_gather_ragged({&mine.numbers, 1}, "fetch");
  const Announcement first = {all[0]};

  for (int rank = 0; rank < group.size(); ++rank) {
    const Announcement theirs = {all[rank]};
    check_both_capture("fetch", group, rank, theirs.is_capturing(), first.is_capturing());

    if (!theirs.has_tables_of(first)) {
      fail("fetch: rank 0 of '", group.name(), "' names the tables ", first.description(), ", but rank ",
           rank, " names ", theirs.description(),
           "; a rank that needs nothing of a table names it without ids");
    }
  }

  for (int64_t index = 0; TableFetch & table : tables) {
    for (const Tensor& numbers : all) {
      const int64_t capacity =
          table.capacities.emplace_back(Announcement{numbers}.of(index, Announcement::capacity));
      if (capacity > INT32_MAX / group.size())
        fail("fetch: ", capacity, " rows from each of ", group.size(), " ranks are more than ", INT32_MAX);
    }
    ++index;
  }
}

void check_first_values(const dist::Group& group, std::span<const TableFetch> tables) {
  if (backend(group.device()).runtime.is_capturing()) return;

  for (const TableFetch& table : tables) {
    if (!std::exchange(table.shard->has_served, true)) check_owners_differ(table.weight);
  }
}

PooledVector<Route> find_routes(const dist::Group& group, std::span<const TableFetch> tables) {
  const TensorOptions integers = {DType::int32, group.device()};
  PooledVector<Route> routes;

  for (const TableFetch& table : tables) {
    routes.push_back({.ids = table.ids,
                      .local_ids = empty({table.slots()}, integers),
                      .wanted = empty({group.size(), table.capacities[group.rank()]}, integers),
                      .table_rows = table.shard->owned->whole,
                      .padding_id = table.shard->padding_id});
  }
  backend(group.device()).routing.route(routes);
  return routes;
}

/// What passes between this rank and each other one: equal parts of `mine`, which has one for every rank, and
/// parts of `theirs` that are as long as the other ranks' capacities.
struct FetchParcels {
  PooledVector<Parcel> of_mine;
  PooledVector<Parcel> of_theirs;

  void add(const TableFetch& table, const Tensor& mine, const Tensor& theirs) {
    const dist::Group& group = table.shard->group;
    int64_t row = 0;

    for (int rank = 0; rank < group.size(); ++rank) {
      if (rank == group.rank()) continue;

      of_mine.push_back({rank, mine[rank]});
      of_theirs.push_back({rank, theirs.slice(0, row, row + table.capacities[rank])});
      row += table.capacities[rank];
    }
  }
};

void exchange_rows(const dist::Group& group, std::span<TableFetch> tables, std::span<const Route> routes) {
  const int self = group.rank();
  FetchParcels ids;
  FetchParcels rows;
  PooledVector<Selection> selections;

  for (size_t index = 0; index < tables.size(); ++index) {
    TableFetch& table = tables[index];
    const Tensor& wanted = routes[index].wanted;
    const Tensor shard = table.weight.detach();

    const int64_t others = std::accumulate(table.capacities.begin(), table.capacities.end(), -wanted.size(1));
    const Tensor asked = empty({others}, wanted.options());
    const Tensor served = empty({others, shard.size(1)}, shard.options());
    table.rows = empty({wanted.size(0), wanted.size(1), shard.size(1)}, shard.options());

    ids.add(table, wanted, asked);
    rows.add(table, table.rows, served);
    selections.push_back({served, shard, asked, RowSparse::unused});
    selections.push_back({table.rows[self], shard, wanted[self], RowSparse::unused});
  }

  group.impl().exchange("fetch", ids.of_mine, ids.of_theirs);
  backend(group.device()).index.select_rows(selections);
  group.impl().exchange("fetch", rows.of_theirs, rows.of_mine);
}

/// For the rows of a fetch, and for its ids too, since a lookup may be in what is computed from the rows.
std::shared_ptr<TableTag> tag_of_fetch(const Tensor& weight, int64_t padding_row) {
  auto tag = std::allocate_shared<TableTag>(PooledAllocator<TableTag>());
  tag->padding_id = table_tag(weight)->padding_id;
  tag->padding_row = padding_row;
  tag->is_from_fetch = true;

  if (weight.requires_grad()) tag->fetched.emplace(weight);
  return tag;
}

Tensor tagged(const Tensor& tensor, const std::shared_ptr<TableTag>& tag) {
  Tensor result = tensor.detach();
  result.impl().table_tag = tag;
  return result;
}

/// A table of one owner serves as its own rows, under the rules that a copy would follow.
dist::Fetched in_place(const Tensor& weight, const Tensor& ids) {
  const auto tag = tag_of_fetch(weight, table_tag(weight)->padding_row);
  return {is_tracked(weight) ? weight : tagged(weight, tag), tagged(ids, tag)};
}

void hand_out(const TableFetch& table, const Route& route) {
  const auto tag = tag_of_fetch(table.weight, route.padding_row());
  Tensor rows = tagged(table.rows.reshape({route.wanted.numel(), table.weight.size(1)}), tag);

  table.shard->drop_spent_loans();
  if (is_tracked(table.weight)) {
    rows.requires_grad_();
    leaf_of(rows)->place(std::make_unique<FetchedRows>(table.weight));
    table.shard->loans.push_back({std::static_pointer_cast<Leaf>(rows.impl().grad_slot), route.wanted});
  }

  int64_t slot = 0;
  for (size_t index = 0; index < table.ids.size(); ++index) {
    const Tensor& ids = table.ids[index];
    const Tensor local_ids = route.local_ids.slice(0, slot, slot + ids.numel()).reshape(ids.shape());

    *table.results[index] = {rows, tagged(local_ids, tag)};
    slot += ids.numel();
  }
}

void fetch_into(std::span<dist::Fetched> results, std::span<const dist::Lookup> lookups) {
  refuse_recomputation("fetch");
  const ProfilerRange range("fetch");
  PooledVector<TableFetch> tables;

  for (size_t index = 0; index < lookups.size(); ++index) {
    check_lookup_ids(lookups[index]);

    const Tensor& weight = lookups[index].table.weight;
    const Tensor& given = lookups[index].ids;
    const Tensor ids = given.defined() ? given : empty({0}, {DType::int32, weight.device()});

    TableShard* shard = TableShard::of(weight);
    if (!shard) {
      results[index] = in_place(weight, ids);
      continue;
    }

    const auto found = std::ranges::find(tables, shard, &TableFetch::shard);
    TableFetch& table = found == tables.end() ? tables.emplace_back(weight, shard) : *found;
    table.ids.push_back(ids);
    table.results.push_back(&results[index]);
  }

  std::ranges::sort(tables,
                    [](const TableFetch& a, const TableFetch& b) { return a.shard->comes_before(*b.shard); });
  const auto group_id = [](const TableFetch& table) { return table.shard->group.impl().team().id; };

  for (auto first = tables.begin(), end = first; first != tables.end(); first = end) {
    end = std::ranges::upper_bound(first, tables.end(), group_id(*first), {}, group_id);

    const std::span<TableFetch> of_group(first, end);
    const dist::Group& group = first->shard->group;

    agree_on_capacities(group, of_group);
    check_first_values(group, of_group);
    const PooledVector<Route> routes = find_routes(group, of_group);
    exchange_rows(group, of_group, routes);

    for (size_t index = 0; index < of_group.size(); ++index) {
      hand_out(of_group[index], routes[index]);
    }
  }
}

}  // namespace
}  // namespace tandem::detail

namespace tandem::dist {

Fetched ShardedTable::fetch(const Tensor& ids) const {
  const Lookup lookup = {*this, ids};
  Fetched result;

  detail::fetch_into({&result, 1}, {&lookup, 1});
  return result;
}

std::vector<Fetched> fetch(std::span<const Lookup> lookups) {
  std::vector<Fetched> results(lookups.size());
  detail::fetch_into(results, lookups);
  return results;
}

std::vector<Fetched> fetch(std::initializer_list<Lookup> lookups) {
  return fetch(std::span(lookups.begin(), lookups.size()));
}

}  // namespace tandem::dist
