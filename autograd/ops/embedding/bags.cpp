#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/lookups.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

constexpr const char* bag_op = "embedding_bag";

void check_bags(const Bags& bags, const EmbeddingBagOptions& options) {
  const auto& [ids, offsets, weights, end] = bags;

  if (!offsets.defined()) {
    check_equal_bags(bag_op, ids);
    if (end.defined()) fail(bag_op, ": the bags have an end, but no offsets");
  } else {
    check_indices(bag_op, "offsets", offsets);
    check_same_device(bag_op, ids, offsets);

    if (ids.dim() != 1 || offsets.dim() != 1)
      fail(bag_op, ": ids ", ids.shape(), " and offsets ", offsets.shape(), " are not [slots] and [bags]");
    if (offsets.numel() > INT32_MAX) fail(bag_op, ": ", offsets.numel(), " bags are more than ", INT32_MAX);
  }

  if (end.defined()) {
    check_indices(bag_op, "end", end);
    check_same_device(bag_op, ids, end);
    if (end.numel() != 1) fail(bag_op, ": the end of the bags is ", end.shape(), ", not one number");
  }
  if (!weights.defined()) return;

  check_floating(bag_op, "weights", weights);
  check_same_device(bag_op, ids, weights);

  if (weights.shape() != ids.shape())
    fail(bag_op, ": there are weights ", weights.shape(), " for ids ", ids.shape());
  if (options.mode != Pooling::sum)
    fail(bag_op, ": weights need {.mode = Pooling::sum}, since a mean might be over them or over the ids");
}

/// The gradient of a weight is its row's product with the gradient of its bag.
struct WeightsToLearn {
  int lookup;
  Saved table;
  Shape shape;

  Tensor gradient(const Lookup& of, const Tensor& grad) const {
    const Tensor rows = empty({of.ids->numel(), table->size(1)}, table->options());
    const Tensor grads = empty(rows.shape(), rows.options());

    const Selection selections[] = {{rows, *table, *of.ids, BagSpread::left_out},
                                    {grads, grad.contiguous(), of.bag_of_slot, -1}};
    backend(rows).index.select_rows(selections);
    return sum(rows * grads, {1}).reshape(shape);
  }
};

/// The op's inputs are the tables, and then the weights that require grad.
struct BagsBackward {
  PooledVector<Lookup> all;
  PooledVector<WeightsToLearn> weights = {};

  void operator()(Backward& pass) const {
    give_rows(pass, all);

    for (int input = std::ssize(all); const WeightsToLearn& some : weights) {
      if (pass.wants(input) && pass.has_grad(some.lookup))
        pass.give(input, some.gradient(all[some.lookup], pass.grad(some.lookup)));
      ++input;
    }
  }
};

/// From here on, the lookup has the ids that the result will write.
BagSpread spread_of(const Bags& bags, Lookup& lookup) {
  const Tensor ids = *lookup.ids;
  const Device device = ids.device();

  const BagSpread spread = {.ids = ids,
                            .offsets = bags.offsets.defined() ? bags.offsets.contiguous()
                                                              : arange(ids.size(0), device) * ids.size(1),
                            .end = bags.end,
                            .padding_id = lookup.padding_id,
                            .ids_in_use = empty({ids.numel()}, {DType::int64, device}),
                            .bag_of_slot = empty({ids.numel()}, {DType::int32, device})};

  lookup.ids = Saved(spread.ids_in_use);
  lookup.padding_id = BagSpread::left_out;
  lookup.bag_of_slot = spread.bag_of_slot;
  return spread;
}

/// `results` has a place for each of `all_bags`.
template <class Results>
Results pool_each(Results results, std::span<const Bags> all_bags, TensorSpan tables,
                  const EmbeddingBagOptions& options) {
  PooledVector<Tensor> ids;
  for (const Bags& bags : all_bags) {
    ids.push_back(bags.ids);
  }

  BagsBackward backward = {prepare_lookups(bag_op, ids, tables, {options.padding_id, options.sparse}).all};
  PooledVector<Operand> inputs(tables.begin(), tables.end());
  PooledVector<BagSpread> spreads;
  PooledVector<PooledLookup> jobs(ids.size());

  for (int i = 0; i < std::ssize(ids); ++i) {
    const Bags& bags = all_bags[i];
    Lookup& lookup = backward.all[i];
    PooledLookup& job = jobs[i];

    check_bags(bags, options);
    lookup.bags = bags.offsets.defined() ? bags.offsets.numel() : bags.ids.size(0);
    job.table = tables[i].detach().contiguous();

    if (bags.offsets.defined() || bags.weights.defined()) {
      job.offsets = spreads.emplace_back(spread_of(bags, lookup)).offsets;
      job.end = bags.end;
    }
    if (bags.weights.defined()) {
      job.weights = bags.weights.detach().to(DType::float32).contiguous();
      lookup.weights = Saved(job.weights);
    }
    if (bags.weights.defined() && bags.weights.requires_grad()) {
      inputs.emplace_back(bags.weights);
      backward.weights.push_back({i, Saved(job.table), bags.weights.shape()});
    }
    if (options.mode == Pooling::mean) job.scales = lookup.scales = empty({lookup.bags}, job.table.options());

    job.ids = *lookup.ids;
    job.padding_id = lookup.padding_id;
    job.out = empty({lookup.bags, job.table.size(1)}, job.table.options());

    if constexpr (std::is_same_v<Results, Tensor>) {
      results = job.out;
    } else {
      results[i] = job.out;
    }
  }

  if (!spreads.empty()) backend(tables[0]).index.spread_bags(spreads);
  if (!jobs.empty()) backend(tables[0]).index.pool_rows(jobs);
  return record_lookups(bag_op, std::move(results), inputs, std::move(backward));
}

}  // namespace

Tensor embedding_bag(const Bags& bags, const Tensor& table, const EmbeddingBagOptions& options) {
  return pool_each(Tensor(), {&bags, 1}, {&table, 1}, options);
}

Tensor embedding_bag(const Tensor& ids, const Tensor& table, const EmbeddingBagOptions& options) {
  return embedding_bag(Bags{.ids = ids}, table, options);
}

template <class>
std::vector<Tensor> embedding_bag(const std::vector<Bags>& bags, const std::vector<Tensor>& tables,
                                  const EmbeddingBagOptions& options) {
  return pool_each(std::vector<Tensor>(bags.size()), bags, tables, options);
}

template std::vector<Tensor> embedding_bag(const std::vector<Bags>&, const std::vector<Tensor>&,
                                           const EmbeddingBagOptions&);

std::vector<Tensor> embedding_bag(const std::vector<Tensor>& ids, const std::vector<Tensor>& tables,
                                  const EmbeddingBagOptions& options) {
  PooledVector<Bags> bags;
  for (const Tensor& some : ids) {
    bags.push_back({.ids = some});
  }
  return pool_each(std::vector<Tensor>(bags.size()), bags, tables, options);
}

}  // namespace tandem
