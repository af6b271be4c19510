#include <algorithm>
#include <utility>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/row_demand.h>
#include <tandem/distributed/parallel/sync/table_rows.h>

namespace tandem::detail {
namespace {

PackedRows first_rows(const PackedRows& rows, int64_t count) {
  return {rows.ids.slice(0, 0, count), rows.values.slice(0, 0, count)};
}

/// On a GPU a gradient has a slot for each id that was looked up, and only the first slots are in use.
void cut_off_padding(std::span<TableRows* const> tables, Device device) {
  PooledVector<Tensor> cut_off;
  std::vector<TableRows*> uncounted;
  std::vector<Tensor> counts;

  for (TableRows* table : tables) {
    const Leaf& leaf = *table->leaf;
    const Tensor ids = table->sent.ids;
    const auto room = leaf.host_ids() ? room_for({*leaf.host_ids(), leaf.shape()[0]}, device) : std::nullopt;

    if (room && *room < ids.numel()) {
      cut_off.push_back(ids[*room]);
      table->sent = first_rows(table->sent, *room);
    } else if (!room && !backend(device).runtime.is_capturing()) {
      uncounted.push_back(table);
      counts.push_back(sum(ids >= 0));
    }
  }

  backend(device).routing.check_unused(cut_off);
  if (counts.empty()) return;

  for (size_t index = 0; const int64_t count : stack(counts).to_vector<int64_t>()) {
    PackedRows& sent = uncounted[index++]->sent;
    sent = first_rows(sent, count);
  }
}

void pack_replicated(std::span<TableRows> all, Device device) {
  PooledVector<TableRows*> tables;
  PooledVector<Leaf*> leaves;

  for (TableRows& table : all) {
    if (table.shard || !table.leaf->has_gradient() || table.leaf->dense().defined()) continue;
    tables.push_back(&table);
    leaves.push_back(table.leaf);
  }
  sum_rows(leaves);

  for (TableRows* table : tables) {
    table->sent = {table->leaf->rows().ids, table->leaf->rows().values};
  }
  if (device.is_cuda()) cut_off_padding(tables, device);
}

/// Gradients go back laid out as their rows came. A row that was fetched but got none is marked unused, or a
/// lazy optimizer would move it.
void pack_fetched(std::span<TableRows> tables) {
  PooledVector<ScatteredRows> scattered;
  PooledVector<std::pair<TableRows*, PackedRows>> parts;

  for (TableRows& table : tables) {
    if (!table.shard) continue;

    for (const auto& [leaf, wanted] : table.shard->loans) {
      if (!leaf->has_gradient()) continue;

      Tensor ids = wanted;
      Tensor values = leaf->dense();

      if (!values.defined()) {
        ids = empty(wanted.shape(), wanted.options());
        values = empty(leaf->shape(), leaf->options());
        scattered.push_back({leaf.get(), values, wanted.reshape({ids.numel()}), ids.reshape({ids.numel()})});
      }
      parts.push_back({&table, {ids, values.reshape({ids.size(0), ids.size(1), values.size(1)})}});
    }
  }
  scatter_rows(scattered);

  // A table has several parts if it was fetched for each micro-batch.
  for (auto first = parts.begin(), end = first; first != parts.end(); first = end) {
    end = std::find_if(first, parts.end(), [&](const auto& part) { return part.first != first->first; });
    first->first->sent = first->second;
    if (end == first + 1) continue;

    std::vector<Tensor> ids;
    std::vector<Tensor> values;
    for (const auto& [table, rows] : std::span(first, end)) {
      ids.push_back(rows.ids);
      values.push_back(rows.values);
    }
    first->first->sent = {cat(ids, 1), cat(values, 1)};
  }
}

}  // namespace

PooledVector<Leaf*> TableRows::sources_with_gradient() const {
  PooledVector<Leaf*> sources;
  if (!shard) return leaf->has_gradient() ? PooledVector<Leaf*>{leaf} : sources;

  for (const Loan& loan : shard->loans) {
    if (loan.rows->has_gradient()) sources.push_back(loan.rows.get());
  }
  return sources;
}

void pack_rows(std::span<TableRows> tables, Device device) {
  for (TableRows& table : tables) {
    table.sent = table.received = {};
  }

  pack_replicated(tables, device);
  pack_fetched(tables);
}

void TableRows::unpack() {
  const PackedRows own = std::exchange(sent, {});
  const PackedRows others = std::exchange(received, {});
  if (!others.ids.defined()) return;

  for (Leaf* source : sources_with_gradient()) {
    source->zero_grad();
  }

  const auto add = [&](const Tensor& ids, const Tensor& values) {
    leaf->receive(RowTerms{.ids = ids, .values = values, .padding_id = RowSparse::unused});
  };
  const auto add_others = [&](int64_t begin, int64_t end) {
    if (begin < end) add(others.ids.slice(0, begin, end), others.values.slice(0, begin, end));
  };

  if (!shard || !own.ids.defined()) return add(others.ids, others.values);

  add_others(0, own_row);
  add(own.ids[shard->group.rank()], own.values[shard->group.rank()]);
  add_others(own_row, others.ids.numel());
}

}  // namespace tandem::detail
