#include <algorithm>
#include <numeric>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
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

void TableExchange::add(const NamedTensor& table) {
  tables_.push_back({table.name, leaf_of(table.tensor), TableShard::of(table.tensor)});
}

void TableExchange::check_tables() {
  if (std::exchange(checked_tables_, tables_.size()) == tables_.size()) return;

  std::string numbers;
  std::string names;

  for (const TableRows& table : tables_) {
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
  for (const TableRows& table : tables_) {
    if (!table.shard) {
      sources.push_back(table.leaf);
      continue;
    }
    for (const Loan& loan : table.shard->loans) {
      sources.push_back(loan.rows.get());
    }
  }
}

/// [ranks, tables]
PooledVector<TableExchange::Offer> TableExchange::gather_offers() const {
  PooledVector<Offer> mine;

  for (const TableRows& table : tables_) {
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

void TableExchange::plan_parcels(TableRows& table, std::span<const int64_t> rows_of_rank,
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

void TableExchange::sum_used_flags(std::span<TableRows* const> tables) {
  const Tensor flags = zeros({std::ssize(tables)}, {.device = group_.device()});

  for (int64_t index = 0; TableRows * table : tables) {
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
  pack_rows(tables_, group_.device());
  const PooledVector<Offer> offers = gather_offers();

  PooledVector<Parcel> sends;
  PooledVector<Parcel> receives;
  PooledVector<TableRows*> unsure;
  PooledVector<TableRows*> dense;

  for (size_t index = 0; index < tables_.size(); ++index) {
    TableRows& table = tables_[index];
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

  for (TableRows* table : dense) {
    table->leaf->make_dense();
    last_call_ = group_.impl().start_all_reduce(table->leaf->dense());
  }

  if (std::ranges::none_of(tables_, [](const TableRows& table) { return table.received.ids.defined(); }))
    return;

  if (is_overlapped) {
    last_call_ = group_.impl().start_exchange(exchange_call, sends, receives);
  } else {
    group_.impl().exchange(exchange_call, sends, receives);
  }
}

void TableExchange::finish() {
  GroupImpl::wait(last_call_);

  for (TableRows& table : tables_) {
    table.unpack();
  }
}

}  // namespace tandem::detail
