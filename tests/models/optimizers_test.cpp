// RMSprop, Adadelta and Muon against PyTorch, and first weights.

#include <cmath>

#include "answers.h"
#include "support/ranks.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

/// Four steps, of which the last two are replays, and a new optimizer takes over after the first.
template <class Optimizer, class Options>
void check_follows_pytorch(const std::string& name, const Options& options, double tolerance) {
  INFO(name);
  const StateDict answers = test::answers_under("optimizers");
  const Tensor weight = answers.at("start").requires_grad_();
  Optimizer first({{"weight", weight}}, options), second({{"weight", weight}}, options);

  const auto step_of = [&](Optimizer& optimizer) {
    return [&](const Tensor& grad) {
      optimizer.zero_grad();
      weight.backward(grad);
      optimizer.step();
    };
  };
  step_of(first)(answers.at("grads")[0]);
  second.load_state_dict(first.state_dict());

  dist::CapturedStep step(device(), step_of(second));
  for (int i = 1; i < 4; ++i)
    step(answers.at("grads")[i]);
  CHECK_CLOSE(weight, answers.at(name), tolerance);
}

template <class Optimizer, class Options>
void check_rows_act_as_dense(const Options& options, int tables) {
  const auto trained = [&](bool sparse) {
    NamedTensors parameters;
    for (int i = 0; i < tables; ++i)
      parameters.push_back({std::to_string(i), Generator(i).normal({3, 4}).to(device()).requires_grad_()});
    Optimizer optimizer(parameters, options);

    for (const int64_t id : {0, 2}) {
      optimizer.zero_grad();
      for (const NamedTensor& table : parameters)
        sum(pow(embedding(tensor<int64_t>({id, 1, id}, device()), table.tensor, {.sparse = sparse}), 2))
            .backward();
      optimizer.step();
    }
    return cat({parameters.front().tensor, parameters.back().tensor});
  };

  // A lazy optimizer does not decay the state of absent rows, which would show only if one came back.
  CHECK_CLOSE(trained(true), trained(false), 1e-6);
}

double deviation_after(void (*fill)(const Tensor&)) {
  const Tensor weight = empty({50, 20, 3, 3}, here()).requires_grad_();
  fill(weight);
  return stddev(weight).item();
}

}  // namespace

TEST_CASE("RMSprop, Adadelta and Muon follow PyTorch's, through a saved state and in replays") {
  using namespace optim;
  check_follows_pytorch<RMSprop>("rmsprop", RMSpropOptions{}, 1e-6);
  check_follows_pytorch<RMSprop>(
      "rmsprop_momentum", RMSpropOptions{.alpha = 0.8, .eps = 1e-3, .weight_decay = 0.1, .momentum = 0.7},
      1e-6);
  check_follows_pytorch<RMSprop>("rmsprop_centered", RMSpropOptions{.alpha = 0.8, .centered = true}, 1e-6);
  check_follows_pytorch<Adadelta>(
      "adadelta", AdadeltaOptions{.lr = 2, .rho = 0.8, .eps = 1e-3, .weight_decay = 0.1}, 1e-6);

  // Its steps are about 0.03, and computed in bfloat16.
  check_follows_pytorch<Muon>("muon", MuonOptions{.lr = 0.05}, 1e-3);
  check_follows_pytorch<Muon>("muon_plain", MuonOptions{0.05, 0, 0.8, false, 1e-7, 3, true}, 1e-3);

  CHECK_ERROR(Muon(nn::Linear(2, 2).parameters()), "'bias' is [2], not a matrix");
}

TEST_CASE("RMSprop and Adadelta take row-sparse gradients, of one table or of many") {
  for (const auto& [lazy, tables] : {std::pair{false, 1}, {true, 1}, {true, 70}}) {
    check_rows_act_as_dense<optim::RMSprop>(optim::RMSpropOptions{.lazy = lazy}, tables);
    check_rows_act_as_dense<optim::Adadelta>(optim::AdadeltaOptions{.lazy = lazy}, tables);
  }
}

TEST_CASE("nn::init draws with PyTorch's deviations") {
  using namespace nn::init;
  const auto near = [](double deviation) { return doctest::Approx(deviation).epsilon(0.03).scale(0); };
  constexpr double fan_in = 180, fan_out = 450;

  CHECK(deviation_after([](const Tensor& x) { uniform_(x, -3, 3); }) == near(std::sqrt(3)));
  CHECK(deviation_after([](const Tensor& x) { normal_(x, 5, 2); }) == near(2));
  CHECK(deviation_after([](const Tensor& x) { xavier_uniform_(x); }) ==
        near(std::sqrt(2 / (fan_in + fan_out))));
  CHECK(deviation_after([](const Tensor& x) { xavier_normal_(x, 3); }) ==
        near(3 * std::sqrt(2 / (fan_in + fan_out))));
  CHECK(deviation_after([](const Tensor& x) { kaiming_uniform_(x, {.negative_slope = 2}); }) ==
        near(std::sqrt(0.4 / fan_in)));
  CHECK(deviation_after([](const Tensor& x) { kaiming_normal_(x, {.mode = Fan::out}); }) ==
        near(std::sqrt(2 / fan_out)));
  CHECK(deviation_after([](const Tensor& x) { trunc_normal_(x, 0, 1, -1, 1); }) == near(0.5396));
  CHECK(deviation_after(ones_) == 0);
  CHECK_ERROR(xavier_normal_(ones({3})), "is not a weight");

  // Far in the tail, where no plain draw lands.
  const Tensor tail = empty({2000});
  trunc_normal_(tail, 0, 1, -INFINITY, -8);
  CHECK(amax(tail).item() <= -8);
  CHECK(mean(tail).item() == doctest::Approx(-8.1214).epsilon(1e-3));
}

TEST_CASE("orthogonal_ makes the shorter side orthonormal, also in a view of a parameter") {
  const Tensor weight = zeros({12, 5}, here()).requires_grad_();
  const auto identity = [](int64_t size) { return one_hot(arange(size), size).to(DType::float32); };

  nn::init::orthogonal_(weight, 2);
  CHECK_CLOSE(matmul(weight.transpose(), weight), 4 * identity(5), 1e-6);

  const Tensor rows = weight.slice(0, 3, 6);
  nn::init::orthogonal_(rows);
  CHECK_CLOSE(matmul(rows, rows.transpose()), identity(3), 1e-6);
}

TEST_CASE("on two ranks, a sharded table starts as a whole one, and Muon steps as on one") {
  test::on_ranks(2, [](const dist::Group& world) {
    const dist::ShardedTable table(world, 7, 3);
    const Tensor whole = empty({7, 3});

    for (const Tensor& weight : {table.weight, whole}) {
      manual_seed(1);
      nn::init::xavier_normal_(weight);
    }
    CHECK_EQUAL(table.weight, whole.slice(0, world.rank(), 7, 2));

    const auto stepped = [&](const dist::Group& group) {
      const NamedTensors parameters = {{"weight", whole.to(device()).clone().requires_grad_()}};
      dist::GradientSync sync(group, parameters);
      optim::Muon muon(parameters, {.lr = 0.1});

      sync.backward(sum(pow(parameters[0].tensor, 3)), 1);
      muon.step();
      return parameters[0].tensor;
    };
    CHECK_EQUAL(stepped(world), stepped(dist::Group(world.device())));
  });
}
