#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/internal/lookups.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/table_tag.h>

namespace tandem::detail {

using namespace autograd;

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

Lookup checked_lookup(const char* op, const Tensor& ids, const Tensor& table,
                      const EmbeddingOptions& options) {
  const int64_t padding_id = check_lookup(op, ids, table, options.padding_id);
  const bool sparse = options.sparse || table_tag(table);

  // A GradientSync has to know before backward that this table's gradient will be rows.
  if (Leaf* leaf = leaf_of(table); leaf && sparse) leaf->expect_rows();
  return {Saved(ids), host_mirror(ids), padding_id, sparse, ids.numel()};
}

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

}  // namespace

RowTerms Lookup::terms(const Tensor& values) const {
  return {.ids = *ids,
          .values = values.reshape({bags, values.size(-1)}),
          .scales = scales,
          .padding_id = padding_id,
          .host_ids = host_ids,
          .weights = *weights,
          .bags = bag_of_slot};
}

void give_rows(Backward& pass, std::span<const Lookup> all) {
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

Lookups prepare_lookups(const char* op, TensorSpan ids, TensorSpan tables, const EmbeddingOptions& options) {
  if (ids.size() != tables.size()) {
    fail(op, ": there are ", ids.size(), " tensors of ids for ", tables.size(), " tables");
  }

  Lookups lookups;
  lookups.all.reserve(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    check_same_device(op, tables[0], tables[i]);
    lookups.all.push_back(checked_lookup(op, ids[i], tables[i], options));
  }

  const PooledVector<Tensor> slots = all_contiguous(ids);
  for (size_t i = 0; i < ids.size(); ++i) {
    lookups.all[i].ids = Saved(slots[i]);
  }
  return lookups;
}

void check_equal_bags(const char* op, const Tensor& ids) {
  if (ids.dim() != 2) fail(op, ": ids ", ids.shape(), " are not [bags, length]");
}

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

}  // namespace tandem::detail
