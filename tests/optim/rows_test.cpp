// A row-sparse gradient is summed only by the update, or when it is asked for. Nothing may show that.

#include "support/testing.h"

namespace tandem::test {
namespace {

constexpr EmbeddingOptions sparse_rows = {.sparse = true};

/// A table of zeros, which a step turns into minus its gradient.
struct ZeroTable {
  Tensor table = zeros({4, 2}, here()).requires_grad_();
  optim::SGD sgd{{{"table", table}}, {.lr = 1}};

  Tensor rows(const Tensor& ids) const { return embedding(ids, table, sparse_rows); }
  Tensor rows(const std::vector<int64_t>& ids) const { return rows(tensor(ids).to(device())); }

  void check_step(const std::vector<float>& gradient) {
    table.detach().fill_(0);
    sgd.step();
    CHECK_EQUAL(-table.detach(), tensor(gradient).unsqueeze(1).expand({4, 2}));
  }
};

template <class Optimizer, class Options>
Tensor tables_after_two_steps(const Options& options, const std::vector<int64_t>& widths,
                              bool asks_for_gradient) {
  Generator random(1);
  NamedTensors tables;
  for (const int64_t width : widths) {
    tables.push_back({std::to_string(width), random.normal({9, width}).to(device()).requires_grad_()});
  }
  Optimizer optimizer(tables, options);

  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();

    for (const auto& [name, table] : tables) {
      const Tensor ids = random.integers({50, 3}, step, 8).to(device());
      const Tensor pooled = embedding_bag(ids, table, {.padding_id = 2, .sparse = true});

      sum(tanh(embedding_scores(ids, table, pooled, sparse_rows))).backward();
      if (asks_for_gradient) table.grad();
    }
    optimizer.step();
  }

  std::vector<Tensor> values;
  for (const auto& [name, table] : tables) {
    values.push_back(table.detach());
  }
  return cat(values, 1);
}

template <class Optimizer, class Options>
void check_fused_update(const Options& options) {
  for (const std::vector<int64_t>& widths : {std::vector<int64_t>{64}, {1, 3, 4, 20, 516}}) {
    CHECK_EQUAL(tables_after_two_steps<Optimizer>(options, widths, false),
                tables_after_two_steps<Optimizer>(options, widths, true));
  }
}

TEST_CASE("looking at a table's gradient changes no bit of the step") {
  check_fused_update<optim::SGD>(optim::SGDOptions{.lr = 0.1});
  check_fused_update<optim::SGD>(optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .lazy = true});
  check_fused_update<optim::Adagrad>(optim::AdagradOptions{.lr = 0.1});
  check_fused_update<optim::Adam>(optim::AdamOptions{.lr = 0.1, .lazy = true});
  check_fused_update<optim::AdamW>(optim::AdamWOptions{.lr = 0.1, .lazy = true});
}

TEST_CASE("the ids and the seed may change between backward and the step") {
  ZeroTable job;
  const Tensor ids = tensor<int64_t>({1, 3, 1}, device());
  const Tensor seed = ones({3, 2}, here());

  job.rows(ids).backward(seed);
  ids.fill_(0);
  seed.fill_(7);
  job.check_step({0, 2, 0, 1});
}

TEST_CASE("a parameter that a table's gradient is made of may be updated first") {
  ZeroTable job;
  const Tensor vectors = ones({1, 2}, here()).requires_grad_();

  sum(embedding_scores(tensor<int64_t>({2, 0, 2}, device()).unsqueeze(0), job.table, vectors, sparse_rows))
      .backward();
  vectors.detach().fill_(5);
  job.check_step({1, 0, 2, 0});
}

TEST_CASE("a table takes any number of lookups, in one backward pass or in many") {
  ZeroTable job;
  Tensor total = zeros({}, here());
  for (int64_t i = 0; i < 150; ++i) {
    total = total + sum(job.rows({i % 3}));
  }
  total.backward();
  job.check_step({50, 50, 50, 0});

  for (int64_t i = 0; i < 70; ++i) {
    sum(job.rows({3, i % 2})).backward();
  }
  job.check_step({85, 85, 50, 70});
}

TEST_CASE("a lookup whose result is not used adds nothing") {
  ZeroTable job;
  const auto ids = [](int64_t id) { return tensor<int64_t>({id}, device()); };
  const std::vector<Tensor> rows =
      embedding({ids(0), ids(1), ids(2)}, {job.table, job.table, job.table}, sparse_rows);

  sum(rows[0] + 2 * rows[2]).backward();
  job.check_step({1, 0, 2, 0});
}

TEST_CASE("the norm of a table's gradient does not depend on padding") {
  const Tensor ids = randint(0, 3000, {700}, device());
  const Tensor seed = randn({2700, 12}, here());

  const auto norm_with = [&](int64_t padding) {
    const Tensor table = zeros({3001, 12}, here()).requires_grad_();
    const Tensor padded = cat({ids, full({padding}, 3000, here(DType::int64))});

    embedding(padded, table, {.padding_id = 3000, .sparse = true}).backward(seed.slice(0, 0, 700 + padding));
    return optim::clip_grad_norm({{"table", table}}, 1);
  };
  CHECK_EQUAL(norm_with(0), norm_with(2000));
}

TEST_CASE("a step outside the graph follows each replay of a captured backward pass") {
  for (const bool asks_for_gradient : {false, true}) {
    ZeroTable job;
    dist::CapturedStep backward(device(), [&](const Tensor& ids) {
      job.sgd.zero_grad();
      sum(job.rows(ids)).backward();
    });

    for (int64_t id = 0; id < 4; ++id) {
      std::vector<float> gradient = {0, 0, 0, 1};
      gradient[id] += 2;

      backward(tensor<int64_t>({id, 3, id}, device()));
      if (asks_for_gradient) CHECK_EQUAL(job.table.grad().select(1, 0), tensor(gradient));
      job.check_step(gradient);
    }
  }
}

TEST_CASE("a step that is captured in part is right, or an error") {
  const auto check_step = [](ZeroTable& job, const std::vector<float>& gradient, const std::string& error) {
    if (device().is_cpu()) return job.check_step(gradient);
    CHECK_ERROR(job.check_step(gradient), error);
  };
  const auto ids = [](const std::vector<int64_t>& values) { return tensor(values).to(device()); };

  SUBCASE("two graphs take turns") {
    ZeroTable job;
    dist::CapturedStep backward(device(), [&](const Tensor& wanted) {
      job.sgd.zero_grad();
      sum(job.rows(wanted)).backward();
    });

    for (const std::vector<int64_t>& wanted : {std::vector<int64_t>{0}, {0}, {1, 1}, {2, 2}}) {
      backward(ids(wanted));
    }
    job.check_step({0, 0, 2, 0});

    backward(ids({3}));
    check_step(job, {0, 0, 0, 1}, "written by the replay of a CUDA graph");
  }

  SUBCASE("zero_grad is left out") {
    for (const bool sparse : {false, true}) {
      ZeroTable job;
      dist::CapturedStep backward(device(), [&](const Tensor& wanted) {
        sum(embedding(wanted, job.table, {.sparse = sparse})).backward();
      });

      for (int64_t id = 0; id < 3; ++id) {
        job.sgd.zero_grad();
        backward(ids({id}));
      }
      check_step(job, {0, 0, 1, 0}, "written by the replay of a CUDA graph");
    }
  }

  SUBCASE("backward is left out") {
    if (device().is_cpu()) return;

    ZeroTable job;
    dist::CapturedStep update(device(), [&] { job.sgd.step(); });
    sum(job.rows({1})).backward();

    update();
    CHECK_ERROR(update(), "made outside the CUDA graph");
  }
}

}  // namespace
}  // namespace tandem::test
