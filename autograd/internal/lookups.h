#pragma once

#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/kernels/embedding.h>

// What the ops that look rows up have in common: their checks, and the way that a table gets its gradient.
namespace tandem::detail {

using TensorSpan = std::span<const Tensor>;

/// A checked lookup, with all that its table's gradient needs. That is nothing of the table but its shape.
struct Lookup {
  autograd::Saved ids;
  Tensor host_ids;
  int64_t padding_id;
  bool sparse;
  int64_t bags;

  // As in RowTerms.
  Tensor scales = {};
  Tensor bag_of_slot = {};
  autograd::Saved weights = {};

  /// Each bag's `values` for the rows of its ids.
  RowTerms terms(const Tensor& values) const;
};

/// Gives the op's input i the gradient of its result i, as that of its lookup's rows.
void give_rows(autograd::Backward& pass, std::span<const Lookup> all);

/// The lookups of one op, which is one for each of its inputs and results, and the op's backward.
struct Lookups {
  PooledVector<Lookup> all;

  void operator()(autograd::Backward& pass) const { give_rows(pass, all); }
};

/// Checks the lookups, and makes their ids contiguous.
Lookups prepare_lookups(const char* op, TensorSpan ids, TensorSpan tables, const EmbeddingOptions& options);

void check_equal_bags(const char* op, const Tensor& ids);

/// Gives the op's input i the terms[i] of its lookup, unless they are undefined.
void give_terms(autograd::Backward& pass, std::span<const Lookup> lookups, std::span<const RowTerms> terms);

/// `record`, for an op whose first inputs are the tables of `backward.all`.
template <class Results, class Function>
Results record_lookups(const char* op, Results results, std::span<const Operand> inputs, Function backward) {
  if (!must_record(inputs)) return results;

  PooledVector<Node::SparseLookup> announced;
  for (int input = 0; Lookup & lookup : backward.all) {
    if (lookup.sparse) {
      // Backward needs these very ids, not recomputed ones.
      const Journal::Open none(nullptr);
      lookup.ids = autograd::Saved(*lookup.ids);
      announced.push_back({input, *lookup.ids, lookup.padding_id});
    }
    ++input;
  }
  const int tables = std::ssize(backward.all);
  results = autograd::record(op, std::move(results), inputs, std::move(backward));

  // Each of several results has a node of its own, whose input is the op's.
  Vertex* node = nullptr;
  if constexpr (std::is_same_v<Results, Tensor>) {
    node = vertex_of(results);
  } else {
    node = static_cast<Node*>(vertex_of(results.front()))->input(0);
  }
  static_cast<Node*>(node)->sparse_lookups = std::move(announced);
  static_cast<Node*>(node)->looked_up_inputs = tables;
  return results;
}

}  // namespace tandem::detail
