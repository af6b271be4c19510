#include <array>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/table_tag.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// Checks a lookup, and returns its padding id as kernels take it.
int64_t check_lookup(const char* op, const Tensor& ids, const Tensor& table,
                     std::optional<int64_t> padding_id) {
  check_indices(op, "ids", ids);
  if (table.dim() != 2 || table.dtype() != DType::float32) {
    fail(op, ": the table is ", table.dtype(), " ", table.shape(), ", not float32 [rows, width]");
  }

  const TableTag* tag = table_tag(table) ? table_tag(table) : table_tag(ids);
  if (!tag && padding_id && (*padding_id < 0 || *padding_id >= table.size(0))) {
    fail(op, ": padding id ", *padding_id, " is out of range for a table of ", table.size(0), " rows");
  }

  for (const TableTag* either : {table_tag(ids), table_tag(table)}) {
    if (either && either->fetched) either->fetched->check_is_current(op);
  }

  check_same_device(op, ids, table);
  return tag ? tag->padding_for_lookup(op, padding_id) : padding_id.value_or(no_id);
}

void check_bags(const char* op, const Tensor& ids) {
  if (ids.dim() != 2) fail(op, ": ids ", ids.shape(), " are not [bags, length]");
}

using TensorSpan = std::span<const Tensor>;

/// `contiguous()` for each tensor that is defined, in one launch.
PooledVector<Tensor> all_contiguous(TensorSpan tensors) {
  PooledVector<Tensor> results(tensors.begin(), tensors.end());
  PooledVector<TensorCopy> copies;

  for (Tensor& result : results) {
    if (!result.defined() || result.is_contiguous()) continue;

    copies.push_back({empty(result.shape(), result.options()), result});
    result = copies.back().out;
  }

  if (!copies.empty()) backend(copies.front().in).elementwise.copy_all(copies);
  return results;
}

/// A checked lookup, with all that its table's gradient needs. That is nothing of the table but its shape.
struct Lookup {
  Saved ids;
  Tensor host_ids;
  int64_t padding_id;
  bool sparse;
  int64_t bags;
  Tensor scales = {};

  static Lookup of(const char* op, const Tensor& ids, const Tensor& table, const EmbeddingOptions& options) {
    const int64_t padding_id = check_lookup(op, ids, table, options.padding_id);
    const bool sparse = options.sparse || table_tag(table);

    // A GradientSync has to know before backward that this table's gradient will be rows.
    if (Leaf* leaf = leaf_of(table); leaf && sparse) leaf->expect_rows();
    return {Saved(ids), host_mirror(ids), padding_id, sparse, ids.numel()};
  }

  /// Each bag's `values` for the rows of its ids.
  RowTerms terms(const Tensor& values, const Tensor& weights = {}) const {
    return {*ids, values.reshape({bags, values.size(-1)}), scales, padding_id, host_ids, weights};
  }
};

/// Gives the op's input i the terms[i] of its lookup, unless they are undefined.
void give_terms(Backward& pass, std::span<const Lookup> lookups, std::span<const RowTerms> terms) {
  PooledVector<DenseRows> dense;
  PooledVector<int> dense_inputs;

  for (int i = 0; i < std::ssize(terms); ++i) {
    if (!terms[i].ids.defined()) continue;

    if (lookups[i].sparse) {
      Node::of(pass).input(i)->receive(terms[i]);
    } else {
      dense.push_back({pass.buffer(i), terms[i]});
      dense_inputs.push_back(i);
    }
  }

  densify(dense);
  for (size_t k = 0; k < dense.size(); ++k) {
    pass.give(dense_inputs[k], dense[k].table);
  }
}

/// `record`, for an op whose first inputs are the tables of `backward.all`.
template <class Results, class Function>
Results record_lookups(const char* op, Results results, std::span<const Operand> inputs, Function backward) {
  if (!must_record(inputs)) return results;

  PooledVector<Node::SparseLookup> announced;
  for (int input = 0; const Lookup& lookup : backward.all) {
    if (lookup.sparse) announced.push_back({input, *lookup.ids, lookup.padding_id});
    ++input;
  }
  const int tables = std::ssize(backward.all);
  results = record(op, std::move(results), inputs, std::move(backward));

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

/// The lookups of one op, which is one for each of its inputs and results, and the op's backward.
struct Lookups {
  PooledVector<Lookup> all;

  void operator()(Backward& pass) const {
    PooledVector<Tensor> grads(all.size());
    for (int i = 0; i < std::ssize(all); ++i) {
      if (pass.wants(i) && pass.has_grad(i)) grads[i] = pass.grad(i);
    }
    grads = all_contiguous(grads);

    PooledVector<RowTerms> terms(all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      if (grads[i].defined()) terms[i] = all[i].terms(grads[i]);
    }
    give_terms(pass, all, terms);
  }
};

struct ScoresBackward {
  std::array<Lookup, 1> all;
  Saved rows, x;

  void operator()(Backward& pass) const {
    const Tensor grad = pass.grad().contiguous();

    if (pass.wants(1)) {
      const Tensor grad_x = empty(x->shape(), x->options());
      backend(grad).index.pool_rows({.out = grad_x, .table = *rows, .ids = *all[0].ids, .weights = grad});
      pass.give(1, grad_x);
    }
    if (pass.wants(0)) give_terms(pass, all, std::array{all[0].terms(*x, grad)});
  }
};

/// Checks the lookups, and makes their ids contiguous.
Lookups prepare_lookups(const char* op, TensorSpan ids, TensorSpan tables, const EmbeddingOptions& options) {
  if (ids.size() != tables.size()) {
    fail(op, ": there are ", ids.size(), " tensors of ids for ", tables.size(), " tables");
  }

  Lookups lookups;
  lookups.all.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    check_same_device(op, tables[0], tables[i]);
    lookups.all.push_back(Lookup::of(op, ids[i], tables[i], options));
  }

  const PooledVector<Tensor> slots = all_contiguous(ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    lookups.all[i].ids = Saved(slots[i]);
  }
  return lookups;
}

Lookups select_into(std::span<Tensor> results, TensorSpan ids, TensorSpan tables,
                    const EmbeddingOptions& options) {
  Lookups lookups = prepare_lookups("embedding", ids, tables, options);
  PooledVector<Selection> jobs;
  jobs.reserve(ids.size());

  for (size_t i = 0; i < ids.size(); ++i) {
    Shape shape = ids[i].shape();
    shape.push_back(tables[i].size(1));

    results[i] = empty(std::move(shape), tables[i].options());
    jobs.push_back({results[i], tables[i].detach().contiguous(), *lookups.all[i].ids});
  }

  if (!jobs.empty()) backend(tables[0]).index.select_rows(jobs);
  return lookups;
}

Lookups pool_into(std::span<Tensor> results, TensorSpan ids, TensorSpan tables,
                  const EmbeddingBagOptions& options) {
  constexpr const char* op = "embedding_bag";
  Lookups lookups = prepare_lookups(op, ids, tables, {options.padding_id, options.sparse});
  PooledVector<PooledLookup> jobs;
  jobs.reserve(ids.size());

  for (size_t i = 0; i < ids.size(); ++i) {
    check_bags(op, ids[i]);

    Lookup& lookup = lookups.all[i];
    lookup.bags = ids[i].size(0);
    if (options.mode == Pooling::mean) lookup.scales = empty({lookup.bags}, tables[i].options());

    results[i] = empty({lookup.bags, tables[i].size(1)}, tables[i].options());
    jobs.push_back(
        {results[i], tables[i].detach().contiguous(), *lookup.ids, lookup.padding_id, lookup.scales});
  }

  if (!jobs.empty()) backend(tables[0]).index.pool_rows(jobs);
  return lookups;
}

}  // namespace

Tensor embedding(const Tensor& ids, const Tensor& table, const EmbeddingOptions& options) {
  Tensor rows;
  Lookups lookups = select_into({&rows, 1}, {&ids, 1}, {&table, 1}, options);
  return record_lookups("embedding", rows, std::array{Operand(table)}, std::move(lookups));
}

Tensor embedding_bag(const Tensor& ids, const Tensor& table, const EmbeddingBagOptions& options) {
  Tensor pooled;
  Lookups lookups = pool_into({&pooled, 1}, {&ids, 1}, {&table, 1}, options);
  return record_lookups("embedding_bag", pooled, std::array{Operand(table)}, std::move(lookups));
}

std::vector<Tensor> embedding(const std::vector<Tensor>& ids, const std::vector<Tensor>& tables,
                              const EmbeddingOptions& options) {
  std::vector<Tensor> rows(ids.size());
  Lookups lookups = select_into(rows, ids, tables, options);

  const PooledVector<Operand> inputs(tables.begin(), tables.end());
  return record_lookups("embedding", std::move(rows), inputs, std::move(lookups));
}

std::vector<Tensor> embedding_bag(const std::vector<Tensor>& ids, const std::vector<Tensor>& tables,
                                  const EmbeddingBagOptions& options) {
  std::vector<Tensor> pooled(ids.size());
  Lookups lookups = pool_into(pooled, ids, tables, options);

  const PooledVector<Operand> inputs(tables.begin(), tables.end());
  return record_lookups("embedding_bag", std::move(pooled), inputs, std::move(lookups));
}

Tensor embedding_scores(const Tensor& ids, const Tensor& table, const Tensor& vectors,
                        const EmbeddingOptions& options) {
  constexpr const char* op = "embedding_scores";
  Lookup lookup = std::move(prepare_lookups(op, {&ids, 1}, {&table, 1}, options).all.front());
  check_bags(op, ids);
  check_floating(op, "vectors", vectors);
  check_same_device(op, table, vectors);

  lookup.bags = ids.size(0);
  if (const Shape wanted = {lookup.bags, table.size(1)}; vectors.shape() != wanted) {
    fail(op, ": ids ", ids.shape(), " in a table ", table.shape(), " need vectors ", wanted, ", but got ",
         vectors.shape());
  }

  const Tensor rows = table.detach().contiguous();
  const Tensor x = vectors.detach().to(DType::float32).contiguous();
  const Tensor scores = empty(ids.shape(), table.options());
  backend(table).index.score_rows(scores, rows, *lookup.ids, x);

  return record_lookups(op, scores, std::array{Operand(table), Operand(vectors)},
                        ScoresBackward{{std::move(lookup)}, Saved(rows), Saved(x)});
}

}  // namespace tandem
