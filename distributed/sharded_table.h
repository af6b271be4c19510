#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include <tandem/distributed/group.h>
#include <tandem/nn/module.h>

namespace tandem::dist {

struct ShardedTableOptions {
  /// This row starts as zeros, gets no gradient, and is left out of bags. Lookups in fetched rows know it.
  std::optional<int64_t> padding_id = {};
};

/// The rows that a rank needs for some ids, and those ids renumbered to index them.
struct Fetched {
  Tensor rows;
  Tensor ids;
};

/// An embedding table whose rows are spread over the ranks of a group. Row `id`, with its optimizer state,
/// lives on rank `id % group.size()` alone.
///
///   dist::ShardedTable words(world, vocabulary, 64);
///   dist::GradientSync sync(world, words.parameters());
///
///   const auto [rows, ids] = words.fetch(batch[0]);
///   const Tensor loss = loss_of(embedding_bag(ids, rows));
///   sync.backward(loss, batch.size());  // the rows' gradients go to their owners
///
/// It trains as an nn::Embedding with `.sparse = true` does, and is saved under the same name. If the group
/// is wider than a team, the teams in it share the table. On a group of one rank it is an ordinary parameter,
/// which a GradientSync replicates.
class ShardedTable : public nn::Module {
 public:
  /// Collective. The table is made on the group's device, with the values that an nn::Embedding would get on
  /// the group's first rank.
  ShardedTable(const Group& group, int64_t rows, int64_t width, const ShardedTableOptions& options = {});

  /// Collective. `ids` are int32 or int64, of any shape. A rank that needs nothing may leave them undefined.
  Fetched fetch(const Tensor& ids) const;

  /// The ranks that own its rows.
  const Group& group() const;

  Tensor& weight;  ///< This rank's rows: [rows / ranks, width], rounded up or down.
};

/// `{table, ids}`, or `{table}` for a rank that needs nothing of it.
struct Lookup {
  /// Made from a ShardedTable, which it may outlive.
  struct Table {
    Table(const ShardedTable& table) : weight(table.weight), group(table.group()) {}

    Tensor weight;
    Group group;
  };

  Table table;
  Tensor ids = {};
};

/// Fetches for any number of lookups in one round of exchanges, and returns a result for each. Lookups in one
/// table get the same `rows`. All ranks of a table's group name the same tables of that group, at least once.
std::vector<Fetched> fetch(std::span<const Lookup> lookups);
std::vector<Fetched> fetch(std::initializer_list<Lookup> lookups);

}  // namespace tandem::dist
