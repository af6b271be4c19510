// What kernels cost, by the simulator's counters: bytes, the width of accesses, launches and waits.

#include <nlohmann/json.hpp>

#include <tandem/core/internal/elementwise.h>

#include "gpu.h"
#include "gpusim/counters.h"
#include "models/gpt_layer.h"

using namespace tandem;
using namespace tandem::test;

namespace {

struct Counts {
  nlohmann::json all;

  int64_t of(const char* name) const { return all.at(name); }

  /// Summed over all kernels.
  int64_t total(const char* path) const {
    int64_t sum = 0;
    for (const nlohmann::json& kernel : all.at("kernels")) {
      sum += kernel.at(nlohmann::json::json_pointer(path)).get<int64_t>();
    }
    return sum;
  }

  int64_t launches_of(const std::string& part_of_name) const {
    int64_t sum = 0;
    for (const auto& [name, kernel] : all.at("kernels").items()) {
      if (contains(name, part_of_name + "_kernel")) sum += kernel.at("launches").get<int64_t>();
    }
    return sum;
  }
};

/// The second run of `work`: the first may set things up.
Counts count(const std::function<void()>& work) {
  REQUIRE(gpusim::is_active());
  work();
  synchronize(device());

  gpusim::reset_counters();
  work();
  return {nlohmann::json::parse(gpusim::read_counters())};
}

/// One launch moves little but the `least` bytes that it must, in 16-byte accesses that fill their sectors.
/// Only `id_bytes` of them may be read 8 at a time.
void check_streams(int64_t least, const std::function<void()>& work, int64_t id_bytes = 0) {
  const Counts counts = count(work);

  CHECK(counts.total("/launches") == 1);
  CHECK(counts.total("/global_bytes") <= 1.1 * least);
  CHECK(counts.total("/global_bytes_by_width/16") >= 0.98 * (least - id_bytes));
  CHECK(counts.total("/global_sectors") * 32 <= 1.1 * least);
}

constexpr int64_t elements = 100'003;
constexpr int64_t bytes = 4 * elements;

/// Tensors that have a gradient.
NamedTensors parameters_of(const std::vector<int64_t>& sizes) {
  NamedTensors parameters;
  for (const int64_t size : sizes) {
    const Tensor parameter = ones({size}, here()).requires_grad_();
    sum(parameter * parameter).backward();
    parameters.push_back({std::to_string(parameters.size()), parameter});
  }
  return parameters;
}

Counts count_embedding_step(int64_t table_rows) {
  const Tensor table = zeros({table_rows, 8}, here()).requires_grad_();
  const Tensor ids = Generator(1, device()).integers({64, 8}, 0, 1000);
  optim::Adam adam({{"table", table}}, {.lazy = true});

  return count([&] {
    adam.zero_grad();
    (sum(embedding_bag(ids, table, {.sparse = true})) + sum(embedding(ids[0], table, {.sparse = true})))
        .backward();
    adam.step();
  });
}

}  // namespace

TEST_SUITE_BEGIN("counted");

TEST_CASE("ReLU moves the least bytes, 16 at a time") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor x = ones({elements}, here(dtype));

    check_streams(2 * x.nbytes(), [&] { relu(x); });
    check_streams(3 * x.nbytes(), [&, grad = x.clone()] {
      detail::compute_into(grad, detail::MapOp::relu_backward, grad, x);
    });
  }
}

// docs/precision.md says how the release's figure was counted.
TEST_CASE("a block in bfloat16 moves at most two thirds of the release's bytes beside GEMMs and attention") {
  constexpr int64_t bytes_of_release = 69'641'472;

  examples::GptLayer layer(128, 2);
  layer.to(device());
  const Tensor x = Generator(1).normal({32, 64, 128}).to(DType::bfloat16).to(device()).requires_grad_();
  const Tensor grad = Generator(2).normal(x.shape()).to(DType::bfloat16).to(device());

  // The simulator's cuBLASLt is quick. This is a first run, so it rounds the weights.
  const PrecisionScope scope(Precision::bfloat16);
  set_product_kernel(ProductKernel::cublaslt);
  gpusim::reset_counters();
  layer(x).backward(grad);
  const Counts counts = {nlohmann::json::parse(gpusim::read_counters())};
  set_product_kernel(ProductKernel::automatic);

  int64_t moved = 0;
  for (const auto& [name, kernel] : counts.all.at("kernels").items()) {
    if (!contains(name, "::attention::")) moved += kernel.at("global_bytes").get<int64_t>();
  }
  MESSAGE(moved, " bytes, against the release's ", bytes_of_release);

  CHECK(counts.of("library_products") == 12);
  CHECK(counts.of("copies") + counts.of("memsets") == 0);
  CHECK(3 * moved <= 2 * bytes_of_release);
}

TEST_CASE("accumulating gradients rounds a weight once, eagerly and in a graph") {
  const PrecisionScope scope(Precision::bfloat16);
  const Tensor x = ones({1, 64}, here(DType::bfloat16)).requires_grad_();
  const Tensor weight = ones({64, 64}, here()).requires_grad_();
  optim::SGD sgd({{"weight", weight}}, {.lr = 0.1});

  const auto eager = [&] {
    sgd.zero_grad();
    x.zero_grad();
    for (int part = 0; part < 3; ++part) {
      matmul(linear(x, weight), weight).backward(x.detach());
    }
    sgd.step();
  };
  dist::CapturedStep captured(device(), eager);
  captured();

  const auto floats_rounded = [](const Counts& counts) {
    int64_t floats = 0;
    for (const auto& [name, kernel] : counts.all.at("kernels").items()) {
      if (contains(name, "copy_kernel<tandem::BFloat16>"))
        floats += kernel.at("global_bytes_written").get<int64_t>() / 2;
    }
    return floats;
  };
  CHECK(floats_rounded(count(eager)) == weight.numel());
  CHECK(floats_rounded(count([&] { captured(); })) == weight.numel());
}

TEST_CASE("a transposing copy fills its sectors, without bank conflicts") {
  const Tensor x = ones({128, 256}, here());
  const Counts counts = count([&] { x.transpose().contiguous(); });

  CHECK(counts.total("/global_sectors") * 32 == 2 * x.nbytes());
  CHECK(counts.total("/bank_conflicts") == 0);
}

TEST_CASE("MSE moves the least bytes, 16 at a time") {
  const Tensor input = ones({elements}, here());
  const Tensor target = zeros({elements}, here());
  const Tensor grad = ones({}, here());
  const Tensor grad_input = empty({elements}, here());

  check_streams(2 * bytes, [&] { mse_loss(input, target); });
  CHECK(count([&] { mse_loss(input, grad.expand({elements})); }).total("/launches") == 1);
  check_streams(3 * bytes, [&] {
    gpu().loss.pointwise_backward(detail::PointwiseLoss::squared_error, grad_input, input, target, grad, 1);
  });
}

TEST_CASE("gather and pooling move the least bytes, 16 at a time") {
  const Tensor table = ones({1000, 64}, here());
  const Tensor ids = randint(0, 1000, {128, 8}, device());
  const int64_t fetched = ids.numel() * 64 * 4;

  check_streams(
      ids.nbytes() + 2 * fetched, [&] { embedding(ids, table); }, ids.nbytes());
  check_streams(
      ids.nbytes() + fetched + fetched / 8, [&] { embedding_bag(ids, table); }, ids.nbytes());
}

TEST_CASE("scores read each row once, and write none") {
  const Tensor table = ones({1000, 64}, here());
  const Tensor ids = randint(0, 1000, {128, 8}, device());
  const Tensor vectors = ones({128, 64}, here());

  const Counts counts = count([&] { embedding_scores(ids, table, vectors); });
  CHECK(counts.total("/launches") == 1);
  CHECK(counts.total("/global_bytes_read") == ids.nbytes() + (8 + 1) * vectors.nbytes());
  CHECK(counts.total("/global_bytes_written") == 4 * ids.numel());
}

TEST_CASE("a step on 27 tables takes no more launches than one on 3") {
  const auto launches = [](int64_t table_count) {
    const Tensor batch = randint(0, 20, {16, table_count, 2}, device());
    std::vector<Tensor> tables;
    NamedTensors parameters;

    for (int64_t i = 0; i < table_count; ++i) {
      tables.push_back(ones({20 + i, 4 << i % 3}, here()).requires_grad_());
      parameters.push_back({std::to_string(i), tables.back()});
    }
    optim::SGD sgd(parameters);

    const auto step = [&] {
      sgd.zero_grad();
      const Tensor joined = cat(embedding_bag(unbind(batch, 1), tables, {.sparse = true}), 1);
      mse_loss(joined, zeros({}, here()).expand(joined.shape())).backward();
      sgd.step();
    };
    return count(step).total("/launches");
  };
  CHECK(launches(27) == launches(3));
}

TEST_CASE("SGD and Adam move the least bytes, 16 at a time, in one launch for all parameters") {
  const NamedTensors parameters = parameters_of({elements - 1030, 1000, 27, 3});
  optim::SGD plain(parameters);
  optim::SGD with_momentum(parameters, {.momentum = 0.9});
  optim::Adam adam(parameters);

  check_streams(3 * bytes, [&] { plain.step(); });
  check_streams(5 * bytes, [&] { with_momentum.step(); });
  check_streams(7 * bytes, [&] { adam.step(); });
}

TEST_CASE("hundreds of parameters still take one launch") {
  optim::Adam adam(parameters_of(std::vector<int64_t>(300, 2)));
  CHECK(count([&] { adam.step(); }).total("/launches") == 1);
}

TEST_CASE("cross-entropy is one launch that reads its logits once") {
  for (const int64_t classes : {1000, 4000}) {
    const Tensor logits = randn({16, classes}, here());
    const Tensor labels = randint(0, classes, {16}, device());

    const Counts counts = count([&] { cross_entropy(logits, labels); });
    CHECK(counts.total("/launches") == 1);
    CHECK(counts.total("/global_bytes") <= 1.1 * logits.nbytes());
  }
}

TEST_CASE("an embedding step's traffic does not depend on the table's size") {
  const Counts small = count_embedding_step(1000);
  const Counts large = count_embedding_step(60'000);

  CHECK(large.total("/global_bytes") == small.total("/global_bytes"));
  CHECK(large.total("/launches") == small.total("/launches"));
}

TEST_CASE("a step on usual batches of ids takes four launches, for any number of tables") {
  for (const int count_of_tables : {1, 27}) {
    NamedTensors parameters;
    std::vector<Tensor> tables;
    std::vector<Tensor> ids;

    for (int i = 0; i < count_of_tables; ++i) {
      tables.push_back(ones({300, 4}, here()).requires_grad_());
      parameters.push_back({std::to_string(i), tables.back()});
      ids.push_back(randint(0, 300, {64, 8}, device()));
    }
    optim::Adam adam(parameters, {.lazy = true});

    const Counts counts = count([&] {
      adam.zero_grad();
      cat(embedding_bag(ids, tables, {.sparse = true})).backward(ones({64 * count_of_tables, 4}, here()));
      adam.step();
    });
    CHECK(counts.launches_of("pool") == 1);
    CHECK(counts.launches_of("sort") == 1);
    CHECK(counts.launches_of("sum_and_update") == 2);
    CHECK(counts.launches_of("sum_packed") == 0);
  }
}

TEST_CASE("a steady upload neither waits nor allocates") {
  const Tensor batch = ones({1000});
  const Counts counts = count([&] { batch.to(device()); });

  CHECK(counts.of("copies") == 1);
  CHECK(counts.of("host_synchronisations") == 0);
  CHECK(counts.of("allocations") + counts.of("pinned_allocations") == 0);
}

TEST_CASE("the autoencoder's captured step is one graph launch of at most 8 kernels") {
  nn::Sequential model(nn::Linear(10, 10, {.activation = Activation::relu}), nn::Linear(10, 10));
  model.to(device());
  optim::SGD sgd(model.parameters(), {.lr = 0.01, .momentum = 0.9});

  const Tensor batch = rand({64, 10}, here());
  const auto step = [&] {
    sgd.zero_grad();
    mse_loss(model(batch), batch).backward();
    sgd.step();
  };
  step();
  const auto graph = runtime().capture(step);
  const Counts counts = count([&] { graph->launch(); });

  CHECK(counts.of("graph_launches") == 1);
  CHECK(counts.of("kernel_launches_in_graphs") <= 8);
  for (const char* other :
       {"kernel_launches_outside_graphs", "copies", "memsets", "allocations", "host_synchronisations"}) {
    CHECK_MESSAGE(counts.of(other) == 0, other);
  }
}

TEST_CASE("backward through every x[t] moves bytes in proportion to the length") {
  const auto bytes_for = [](int64_t length, bool is_leaf) {
    const Tensor leaf = ones({8, length, 32}, here()).requires_grad_();

    return count([&] {
             const Tensor x = is_leaf ? leaf : leaf * 2;
             Tensor state = zeros({8, 32}, here());
             for (int64_t t = 0; t < length; ++t)
               state = state + x.select(1, t) + x.transpose(0, 1)[t];

             leaf.zero_grad();
             sum(state).backward();
           })
        .total("/global_bytes");
  };

  for (const bool is_leaf : {true, false})
    CHECK(bytes_for(40, is_leaf) <= 4.2 * bytes_for(10, is_leaf));
}

TEST_SUITE_END();
