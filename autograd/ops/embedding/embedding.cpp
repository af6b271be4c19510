#include <array>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/lookups.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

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
    if (!pass.wants(0)) return;

    RowTerms terms = all[0].terms(*x);
    terms.weights = grad;
    give_terms(pass, all, {&terms, 1});
  }
};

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

}  // namespace

Tensor embedding(const Tensor& ids, const Tensor& table, const EmbeddingOptions& options) {
  Tensor rows;
  Lookups lookups = select_into({&rows, 1}, {&ids, 1}, {&table, 1}, options);
  return record_lookups("embedding", rows, std::array{Operand(table)}, std::move(lookups));
}

std::vector<Tensor> embedding(const std::vector<Tensor>& ids, const std::vector<Tensor>& tables,
                              const EmbeddingOptions& options) {
  std::vector<Tensor> rows(ids.size());
  Lookups lookups = select_into(rows, ids, tables, options);

  const PooledVector<Operand> inputs(tables.begin(), tables.end());
  return record_lookups("embedding", std::move(rows), inputs, std::move(lookups));
}

Tensor embedding_scores(const Tensor& ids, const Tensor& table, const Tensor& vectors,
                        const EmbeddingOptions& options) {
  constexpr const char* op = "embedding_scores";
  Lookup lookup = std::move(prepare_lookups(op, {&ids, 1}, {&table, 1}, options).all.front());
  check_equal_bags(op, ids);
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
