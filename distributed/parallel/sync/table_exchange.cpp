#include <algorithm>
#include <numeric>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/row_demand.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/table_exchange.h>

namespace tandem::detail {
namespace {

constexpr const char* exchange_call = "GradientSync::backward";

}  // namespace

/// What a rank brings of one table.
struct TableExchange::Offer {
  int64_t rows = 0;  ///< For each rank that gets some.
  bool has_gradient = false;
  bool is_dense = false;
  bool is_sure = false;  ///< Otherwise only the device knows whether the gradient counts.
  bool is_capturing = false;
  int32_t padding = 0;  ///< So that every byte sent is initialised.
};

PooledVector<Leaf*> TableExchange::Table::sources_with_gradient() const {
  PooledVector<Leaf*> sources;
  if (!shard) return leaf->has_gradient() ? PooledVector<Leaf*>{leaf} : sources;

  for (const Loan& loan : shard->loans) {
    if (loan.rows->has_gradient()) sources.push_back(loan.rows.get());
  }
  return sources;
}

void TableExchange::add(const NamedTensor& table) {
  tables_.push_back({table.name, leaf_of(table.tensor), TableShard::of(table.tensor)});
}

void TableExchange::check_tables() const {
  std::string numbers;
  std::string names;

  for (const Table& table : tables_) {
    if (!table.shard) continue;
    numbers += text(table.shard->number, " ");
    names += text(names.empty() ? "'" : ", '", table.name, "'");
  }

  const std::vector<std::string> all = group_.impl().all_gather_text(exchange_call, numbers + '\n' + names);
  const auto names_of = [&](int rank) {
    const std::string listed = all[rank].substr(all[rank].find('\n') + 1);
    return listed.empty() ? "none" : listed;
  };

  for (int rank = 1; rank < group_.size(); ++rank) {
    if (all[rank].starts_with(all[0].substr(0, all[0].find('\n') + 1))) continue;
    fail(exchange_call, ": of the sharded tables of '", group_.name(), "', rank 0 trains ", names_of(0),
         ", but rank ", rank, " trains ", names_of(rank), "; every owner gives a table to its GradientSync");
  }
}

void TableExchange::list_sources(std::vector<Leaf*>& sources) const {
  for (const Table& table : tables_) {
    if (!table.shard) {
      sources.push_back(table.leaf);
      continue;
    }
    for (const Loan& loan : table.shard->loans) {
      sources.push_back(loan.rows.get());
    }
  }
}

/// On a GPU a gradient has a slot for each id looked up, and only its first slots are in use.
void TableExchange::pack_replicated() {
  const Device device = group_.device();
  PooledVector<Table*> tables;
  PooledVector<Leaf*> leaves;

  for (Table& table : tables_) {
    if (table.shard || !table.leaf->has_gradient() || table.leaf->dense().defined()) continue;
    tables.push_back(&table);
    leaves.push_back(table.leaf);
  }
  sum_rows(leaves);

  const auto keep = [](Table& table, int64_t rows) {
    table.sent = {table.sent.ids.slice(0, 0, rows), table.sent.values.slice(0, 0, rows)};
  };
  PooledVector<Tensor> cut_off;
  PooledVector<Table*> uncounted;
  PooledVector<Tensor> counts;

  for (Table* table : tables) {
    const Leaf& leaf = *table->leaf;
    const Tensor ids = leaf.rows().ids;
    table->sent = {ids, leaf.rows().values};
    if (device.is_cpu()) continue;

    const auto room = leaf.host_ids() ? room_for({*leaf.host_ids(), leaf.shape()[0]}, device) : std::nullopt;
    if (room && *room < ids.numel()) {
      cut_off.push_back(ids[*room]);
      keep(*table, *room);
    } else if (!room && !backend(device).runtime.is_capturing()) {
      uncounted.push_back(table);
      counts.push_back(sum(ids >= 0));
    }
  }
  backend(device).routing.check_unused(cut_off);
  if (counts.empty()) return;

  const Tensor on_host = stack(counts).to(Device::cpu());
  for (size_t index = 0; index < uncounted.size(); ++index) {
    keep(*uncounted[index], on_host.data<int64_t>()[index]);
  }
}

/// Gradients go back laid out as their rows came. A row that was fetched but got none stays unused, or a lazy
/// optimizer would move it.
void TableExchange::pack_sharded() {
  PooledVector<ScatteredRows> scattered;
  PooledVector<std::pair<Table*, Rows>> parts;

  for (Table& table : tables_) {
    if (!table.shard) continue;

    for (const auto& [leaf, wanted] : table.shard->loans) {
      if (!leaf->has_gradient()) continue;

      Rows rows = {wanted, leaf->dense()};
      if (!rows.values.defined()) {
        rows = {empty(wanted.shape(), wanted.options()), empty(leaf->shape(), leaf->options())};
        scattered.push_back(
            {leaf.get(), rows.values, wanted.reshape({wanted.numel()}), rows.ids.reshape({wanted.numel()})});
      }
      rows.values = rows.values.reshape({wanted.size(0), wanted.size(1), leaf->shape()[1]});
      parts.emplace_back(&table, std::move(rows));
    }
  }
  scatter_rows(scattered);

  for (Table& table : tables_) {
    PooledVector<Tensor> ids;
    PooledVector<Tensor> values;

    for (const auto& [its_table, rows] : parts) {
      if (its_table != &table) continue;
      ids.push_back(rows.ids);
      values.push_back(rows.values);
    }
    if (ids.size() == 1) table.sent = {ids[0], values[0]};
    if (ids.size() > 1) table.sent = {cat(ids, 1), cat(values, 1)};
  }
}

/// [ranks, tables]
PooledVector<TableExchange::Offer> TableExchange::gather_offers() const {
  PooledVector<Offer> mine;

  for (const Table& table : tables_) {
    const PooledVector<Leaf*> sources = table.sources_with_gradient();
    mine.push_back(
        {.rows = table.sent.ids.defined() ? table.sent.ids.size(-1) : 0,
         .has_gradient = !sources.empty(),
         .is_dense = !table.shard && table.leaf->dense().defined(),
         .is_sure = std::ranges::any_of(sources, [](Leaf* leaf) { return !used_flag(*leaf).defined(); }),
         .is_capturing = backend(group_.device()).runtime.is_capturing()});
  }

  PooledVector<Offer> all(group_.size() * mine.size());
  group_.impl().all_gather_bytes(exchange_call, all.data(), mine.data(), mine.size() * sizeof(Offer));

  for (int rank = 1; rank < group_.size(); ++rank) {
    check_both_capture(exchange_call, group_, rank, all[rank * mine.size()].is_capturing,
                       all[0].is_capturing);
  }
  return all;
}

void TableExchange::plan_parcels(Table& table, std::span<const int64_t> rows_of_rank,
                                 PooledVector<Parcel>& sends, PooledVector<Parcel>& receives) const {
  const int self = group_.rank();
  const int64_t kept = table.shard ? rows_of_rank[self] : 0;
  const int64_t total = std::accumulate(rows_of_rank.begin(), rows_of_rank.end(), -kept);

  table.received = {empty({total}, {table.shard ? DType::int32 : DType::int64, group_.device()}),
                    empty({total, table.leaf->shape()[1]}, table.leaf->options())};
  int64_t row = 0;

  for (int rank = 0; rank < group_.size(); ++rank) {
    if (rank == self) table.own_row = row;
    if (rank == self && table.shard) continue;

    if (rows_of_rank[self] > 0) {
      sends.push_back({rank, table.shard ? table.sent.ids[rank] : table.sent.ids});
      sends.push_back({rank, table.shard ? table.sent.values[rank] : table.sent.values});
    }

    if (const int64_t end = row + rows_of_rank[rank]; end > row) {
      receives.push_back({rank, table.received.ids.slice(0, row, end)});
      receives.push_back({rank, table.received.values.slice(0, row, end)});
      row = end;
    }
  }
}

void TableExchange::sum_used_flags(std::span<Table* const> tables) {
  const Tensor flags = zeros({std::ssize(tables)}, {.device = group_.device()});

  for (int64_t index = 0; Table * table : tables) {
    Tensor flag = flags[index++];
    for (const Leaf* source : table->sources_with_gradient()) {
      flag += used_flag(*source);
    }
    used_flag(*table->leaf) = flag;
  }
  last_call_ = group_.impl().start_all_reduce(flags);
}

void TableExchange::start(bool is_overlapped) {
  last_call_ = {};
  for (Table& table : tables_) {
    table.sent = table.received = {};
  }

  pack_replicated();
  pack_sharded();
  const PooledVector<Offer> offers = gather_offers();

  PooledVector<Parcel> sends;
  PooledVector<Parcel> receives;
  PooledVector<Table*> unsure;
  PooledVector<Table*> dense;

  for (size_t index = 0; index < tables_.size(); ++index) {
    Table& table = tables_[index];
    PooledVector<int64_t> rows_of_rank;
    Offer any;

    for (size_t at = index; at < offers.size(); at += tables_.size()) {
      rows_of_rank.push_back(offers[at].rows);
      any.has_gradient |= offers[at].has_gradient;
      any.is_dense |= offers[at].is_dense;
      any.is_sure |= offers[at].is_sure;
    }
    if (!any.has_gradient) continue;

    any.is_sure ? void(used_flag(*table.leaf) = {}) : unsure.push_back(&table);
    any.is_dense ? dense.push_back(&table) : plan_parcels(table, rows_of_rank, sends, receives);
  }

  if (!unsure.empty()) sum_used_flags(unsure);

  for (Table* table : dense) {
    table->leaf->make_dense();
    last_call_ = group_.impl().start_all_reduce(table->leaf->dense());
  }

  if (std::ranges::none_of(tables_, [](const Table& table) { return table.received.ids.defined(); })) return;

  if (is_overlapped) {
    last_call_ = group_.impl().start_exchange(exchange_call, sends, receives);
  } else {
    group_.impl().exchange(exchange_call, sends, receives);
  }
}

void TableExchange::finish() {
  GroupImpl::wait(last_call_);

  for (Table& table : tables_) {
    const Rows sent = std::exchange(table.sent, {});
    const Rows received = std::exchange(table.received, {});
    if (!received.ids.defined()) continue;

    for (Leaf* source : table.sources_with_gradient()) {
      source->zero_grad();
    }

    const auto add = [&](const Tensor& ids, const Tensor& values) {
      table.leaf->receive(RowTerms{.ids = ids, .values = values, .padding_id = RowSparse::unused});
    };
    const auto add_received = [&](int64_t begin, int64_t end) {
      if (begin < end) add(received.ids.slice(0, begin, end), received.values.slice(0, begin, end));
    };

    if (!table.shard || !sent.ids.defined()) {
      add(received.ids, received.values);
      continue;
    }

    add_received(0, table.own_row);
    add(sent.ids[group_.rank()], sent.values[group_.rank()]);
    add_received(table.own_row, received.ids.numel());
  }
}

}  // namespace tandem::detail
