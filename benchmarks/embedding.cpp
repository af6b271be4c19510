// Steps of embedding tables: lookup, row-sparse backward and update.

#include <cmath>

#include <tandem/core/internal/gpus.h>
#include <tandem/tandem.h>

#include "harness/checks.h"
#include "harness/cycle.h"
#include "harness/suite.h"

namespace tandem::bench {
namespace {

constexpr int64_t width = 32;
constexpr int64_t bag_length = 8;
constexpr int64_t growth = 100;

/// Id i comes about as often as 1 / i, as words do.
Tensor zipf_ids(int64_t bags, int64_t rows) {
  return exp(rand({bags, bag_length}) * std::log(rows)).to(DType::int64) - 1;
}

class Trainer {
 public:
  Trainer(const Tensor& table, Tensor target)
      : table_(table.requires_grad_()),
        target_(std::move(target)),
        adam_({{"table", table_}}, {.lr = 0.01, .lazy = true}),
        step_(table_.device(), std::bind_front(&Trainer::train, this)) {}

  Tensor step(const Tensor& ids) { return step_(ids); }
  Tensor rows(int64_t start, int64_t stop) const { return table_.detach().slice(0, start, stop); }

 private:
  Tensor train(const Tensor& ids) {
    adam_.zero_grad();
    Tensor loss = mse_loss(embedding_bag(ids, table_, {.sparse = true}), target_);
    loss.backward();
    adam_.step();
    return loss;
  }

  Tensor table_, target_;
  optim::Adam adam_;
  dist::CapturedStep<std::function<Tensor(const Tensor&)>> step_;
};

/// With MSE and lazy Adam, on a table and on one 100 times as long. The time should follow the rows that a
/// step touches. The long table and its moments take 3.8 GB.
void growth_case(Suite& suite) {
  const Device device = suite.device();
  const int64_t rows = suite.size(100'000, 20);
  const int64_t bags = suite.size(1024, 4);

  const Tensor target = randn({bags, width}, {.device = device});
  Trainer large(randn({growth * rows, width}, {.device = device}), target);
  Trainer small(large.rows(0, rows).clone(), target);

  Cycle<Tensor> ids([&] { return zipf_ids(bags, rows).to(device); });
  Cycle<Tensor> spread_ids([&] { return ids.next() * growth; });

  const Tensor& checked_ids = ids.next();
  const Tensor untouched = some_rows(large.rows(rows, growth * rows));
  std::vector<double> losses;

  for (int step = 0; step < 4; ++step) {
    losses.push_back(large.step(checked_ids).item());
    small.step(checked_ids);
  }

  check_loss_fell(losses.front(), losses.back());
  check_close("the long table's start", large.rows(0, rows), small.rows(0, rows), 1e-6);
  check_close("the long table's rest", some_rows(large.rows(rows, growth * rows)), untouched, 0);

  suite.measure({{.name = "100,000 rows", .work = [&] { small.step(ids.next()); }},
                 {.name = "10M rows", .work = [&] { large.step(ids.next()); }},
                 {.name = "10M, spread ids", .work = [&] { large.step(spread_ids.next()); }}});
}

constexpr int64_t wide = 128;

/// The k-th most frequent id comes about as often as k^-1.05. Frequent ids are not neighbours.
Tensor power_law_ids(const Shape& shape, int64_t rows) {
  constexpr double exponent = 1 - 1.05;
  constexpr int64_t large_prime = 2654435761;
  std::vector<int64_t> ids;

  for (const double uniform : rand(shape).to_vector()) {
    const auto k = static_cast<int64_t>(std::pow(1 + uniform * (std::pow(rows, exponent) - 1), 1 / exponent));
    ids.push_back(k * large_prime % rows);
  }
  return tensor(ids).reshape(shape);
}

/// The sum of the rows of `grad` whose bag holds `id`, once for each time that it does.
Tensor gradient_of_row(int64_t id, const Tensor& bags, const Tensor& grad) {
  return sum(sum(bags == id, {1}, true).to(DType::float32) * grad, {0});
}

/// Sums of bags, backward from a given gradient, and SGD. peers/peer_embedding.py does the same in FBGEMM.
void pooled_case(Suite& suite) {
  constexpr double lr = 0.01;
  const Device device = suite.device();
  const int64_t rows = suite.size(1'000'000, 50);
  const int64_t bags = suite.size(65'536 / bag_length, 4);

  const Tensor table = randn({rows, wide}, {.device = device}).requires_grad_();
  const Tensor grad = randn({bags, wide}, {.device = device});
  optim::SGD sgd({{"table", table}}, {.lr = lr});
  Cycle<Tensor> batches([&] { return power_law_ids({bags, bag_length}, rows).to(device); });

  dist::CapturedStep step(device, [&](const Tensor& ids) {
    sgd.zero_grad();
    embedding_bag(ids, table, {.mode = Pooling::sum, .sparse = true}).backward(grad);
    sgd.step();
  });

  const Tensor& ids = batches.next();
  const auto id = ids[0][0].item<int64_t>();
  const Tensor before = table.detach()[id].clone();
  step(ids);
  check_close("a row's move", before - table.detach()[id], lr * gradient_of_row(id, ids, grad), 1e-3);

  suite.measure({{.work = [&] { step(batches.next()); }}});
}

/// The single-GPU case of NVIDIA's recsys-examples: no pooling, backward from a given gradient, and lazy
/// Adam.
void many_tables_case(Suite& suite) {
  constexpr int64_t table_count = 10;
  constexpr double lr = 0.1;
  const Device device = suite.device();
  const int64_t rows = suite.size(1'600'000, 50);
  const int64_t ids_in_table = suite.size(104'857, 6);

  std::vector<Tensor> tables;
  NamedTensors parameters;
  for (int64_t i = 0; i < table_count; ++i) {
    tables.push_back(randn({rows, wide}, {.device = device}).requires_grad_());
    parameters.push_back({std::to_string(i), tables.back()});
  }

  const Tensor grads = randn({table_count, ids_in_table, wide}, {.device = device});
  const Tensor no_loss = zeros({}, {.device = device});
  optim::Adam adam(parameters, {.lr = lr, .lazy = true});
  Cycle<Tensor> batches([&] { return power_law_ids({table_count, ids_in_table}, rows).to(device); });

  dist::CapturedStep step(device, [&](const Tensor& ids) {
    adam.zero_grad();
    const std::vector<Tensor> found = embedding(unbind(ids), tables, {.sparse = true});

    // It stands for the rest of a model, and costs no kernel.
    const std::vector<Operand> inputs(found.begin(), found.end());
    autograd::record("model", no_loss, inputs, [&](autograd::Backward& pass) {
      for (int i = 0; i < table_count; ++i) {
        pass.give(i, grads[i]);
      }
    }).backward();
    adam.step();
  });

  // Adam's first step moves each element by the learning rate, against its gradient.
  const Tensor& ids = batches.next();
  const auto id = ids[-1][0].item<int64_t>();
  const Tensor before = tables.back().detach()[id].clone();
  const Tensor slope = gradient_of_row(id, ids[-1].unsqueeze(1), grads[-1]);
  step(ids);
  check_close("a row's move", before - tables.back().detach()[id], lr * slope / abs(slope), 1e-3);

  suite.measure({{.work = [&] { step(batches.next()); }}});
}

}  // namespace

void run_benchmarks(Suite& suite) {
  suite.run("embedding step", [&] { growth_case(suite); });
  suite.run("pooled 65,536 ids, SGD", [&] { pooled_case(suite); });

  // Its tables and their moments take 25 GB.
  const Device device = suite.device();
  if (suite.quick() || (device.is_cuda() && detail::gpu_info(device).memory_bytes > 32e9)) {
    suite.run("10 tables, 1,048,570 ids, Adam", [&] { many_tables_case(suite); });
  }
}

}  // namespace tandem::bench
