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
  if (ids.dtype() != DType::int64 && ids.dtype() != DType::int32) {
    fail(op, ": ids ", ids.shape(), " are ", ids.dtype(), ", not int64 or int32");
  }
  if (table.dim() != 2 || table.dtype() != DType::float32) {
    fail(op, ": the table is ", table.dtype(), " ", table.shape(), ", not float32 [rows, width]");
  }

  const TableTag* tag = table_tag(table);
  if (!tag && padding_id && (*padding_id < 0 || *padding_id >= table.size(0))) {
    fail(op, ": padding id ", *padding_id, " is out of range for a table of ", table.size(0), " rows");
  }

  check_same_device(op, ids, table);
  return tag ? tag->padding_for_lookup(op, padding_id) : padding_id.value_or(no_id);
}

/// Tells a GradientSync, before backward, that this table's gradient will be rows.
void announce_rows(const Tensor& table) {
  if (Leaf* leaf = leaf_of(table)) leaf->expect_rows();
}

/// The backward of both lookups. It needs nothing of the table but its shape.
struct LookupBackward {
  Saved ids;
  Tensor scales;
  int64_t bags;
  int64_t padding_id;
  bool sparse;
  Tensor host_ids;

  void operator()(Backward& pass) const {
    Vertex& table = *Node::of(pass).input(0);
    const Tensor grad = pass.grad().reshape({bags, table.shape()[1]});
    if (sparse) return table.receive(RowTerms{*ids, grad, scales, padding_id, host_ids});

    const RowSparse rows =
        backend(grad).embedding.sum_by_id(*ids, grad, scales, table.shape()[0], padding_id);

    const Tensor dense = pass.buffer(0);
    densify(dense, rows);
    pass.give(0, dense);
  }
};

}  // namespace

Tensor embedding(const Tensor& ids, const Tensor& table, const EmbeddingOptions& options) {
  const int64_t padding_id = check_lookup("embedding", ids, table, options.padding_id);
  const Tensor slots = ids.contiguous();

  Shape shape = ids.shape();
  shape.push_back(table.size(1));

  const Tensor rows = empty(std::move(shape), table.options());
  backend(table).index.select_rows(rows, table.detach().contiguous(), slots);

  const bool sparse = options.sparse || table_tag(table);
  if (sparse) announce_rows(table);
  return record("embedding", rows, {table},
                LookupBackward{Saved(slots), {}, ids.numel(), padding_id, sparse, host_mirror(ids)});
}

Tensor embedding_bag(const Tensor& ids, const Tensor& table, const EmbeddingBagOptions& options) {
  const int64_t padding_id = check_lookup("embedding_bag", ids, table, options.padding_id);
  if (ids.dim() != 2) fail("embedding_bag: ids ", ids.shape(), " are not [bags, length]");

  const Tensor slots = ids.contiguous();
  const int64_t bags = ids.size(0);

  const Tensor pooled = empty({bags, table.size(1)}, table.options());
  const Tensor scales = options.mode == Pooling::mean ? empty({bags}, table.options()) : Tensor();
  backend(table).embedding.pool(pooled, scales, table.detach().contiguous(), slots, padding_id);

  const bool sparse = options.sparse || table_tag(table);
  if (sparse) announce_rows(table);
  return record("embedding_bag", pooled, {table},
                LookupBackward{Saved(slots), scales, bags, padding_id, sparse, host_mirror(ids)});
}

}  // namespace tandem
