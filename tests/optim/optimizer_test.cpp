#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

const StateDict& answers() {
  static const StateDict state = load(test::fixture("optimizers.safetensors"));
  return state;
}

/// The problem of fixtures/make_fixtures.py: a table whose rows are drawn to targets.
struct Problem {
  bool sparse = false;
  Tensor table = answers().at("table").to(device()).clone().requires_grad_();
  NamedTensors parameters = {{"table", table}};

  void train(optim::Optimizer& optimizer, int first_step = 0, int end_step = 6) const {
    for (int step = first_step; step < end_step; ++step) {
      optimizer.zero_grad();
      const Tensor rows = embedding(answers().at("ids")[step].to(device()), table, {.sparse = sparse});
      mse_loss(rows, answers().at("targets")[step].to(device())).backward();
      optimizer.step();
    }
  }
};

template <class Optimizer, class Options>
Tensor trained(bool sparse, const Options& options) {
  const Problem problem = {.sparse = sparse};
  Optimizer optimizer(problem.parameters, options);

  problem.train(optimizer);
  return problem.table;
}

/// Stops half way, and goes on with an optimizer that has the default options until it loads the file.
template <class Optimizer, class Options>
void check_resumes_exactly(const Options& options) {
  const test::ScratchFolder folder;
  const Problem problem = {.sparse = true};

  Optimizer first(problem.parameters, options);
  problem.train(first, 0, 3);
  save(first.state_dict(), folder.path("x"));

  Optimizer second(problem.parameters);
  second.load_state_dict(load(folder.path("x")));
  problem.train(second, 3, 6);

  CHECK(second.lr() == options.lr);
  CHECK_EQUAL(problem.table, trained<Optimizer>(true, options));
}

Tensor parameter(float value) {
  return full({1}, value, here()).requires_grad_();
}

const optim::SGDOptions with_momentum = {.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.05};
const optim::AdamOptions with_decay = {
    .lr = 0.05, .beta1 = 0.8, .beta2 = 0.95, .eps = 1e-3, .weight_decay = 0.1};
const optim::AdamOptions lazily = {.lr = 0.05, .eps = 1e-3, .lazy = true};

}  // namespace

TEST_CASE("optimizers follow PyTorch's, with dense and with row-sparse gradients") {
  const optim::SGDOptions nesterov = {.lr = 0.1, .momentum = 0.8, .nesterov = true};
  const optim::AdagradOptions slowing = {.lr = 0.1, .lr_decay = 0.2, .initial_accumulator_value = 0.01};

  for (const bool sparse : {false, true}) {
    CHECK_CLOSE(trained<optim::SGD>(sparse, optim::SGDOptions{.lr = 0.1}), answers().at("sgd"), 1e-6);
    CHECK_CLOSE(trained<optim::SGD>(sparse, with_momentum), answers().at("sgd_momentum"), 1e-6);
    CHECK_CLOSE(trained<optim::SGD>(sparse, nesterov), answers().at("sgd_nesterov"), 1e-6);
    CHECK_CLOSE(trained<optim::Adam>(sparse, with_decay), answers().at("adam"), 1e-6);
    CHECK_CLOSE(trained<optim::AdamW>(sparse, optim::AdamWOptions{.lr = 0.05}), answers().at("adamw"), 1e-6);
    CHECK_CLOSE(trained<optim::Adagrad>(sparse, slowing), answers().at("adagrad"), 1e-6);
  }
  CHECK_CLOSE(trained<optim::Adam>(true, lazily), answers().at("lazy_adam"), 1e-6);
}

TEST_CASE("rows without a gradient move only if the update is not lazy") {
  for (const bool lazy : {false, true}) {
    const Tensor table = zeros({2, 1}, here()).requires_grad_();
    optim::SGD sgd({{"table", table}}, {.lr = 1, .momentum = 0.5, .lazy = lazy});

    for (const int64_t id : {0, 1}) {
      sgd.zero_grad();
      sum(embedding(tensor<int64_t>({id}, device()), table, {.sparse = true})).backward();
      sgd.step();
    }
    CHECK_EQUAL(table.squeeze(1), tensor({lazy ? -1.f : -1.5f, -1}));
  }
}

TEST_CASE("an absent gradient skips a parameter, and a zero gradient does not") {
  const Tensor absent = parameter(1), zero = parameter(1);
  optim::SGD sgd({{"absent", absent}, {"zero", zero}}, {.lr = 0.5, .weight_decay = 1});

  (zero * 0).backward();
  sgd.step();

  CHECK(absent.item() == 1);
  CHECK(zero.item() == 0.5);
  CHECK(sgd.state_dict().at("absent.step").item() == 0);
}

TEST_CASE("groups have their own options, and rates can change") {
  const Tensor a = parameter(0), b = parameter(0);
  optim::SGD sgd({{"a", a}}, {.lr = 1});
  sgd.add_group({{"b", b}}, {.lr = 10});
  (a + b).backward();

  sgd.step();
  sgd.set_lr(100, 1);
  sgd.step();
  sgd.set_lr(0.5);
  sgd.step();

  CHECK(a.item() == -2.5);
  CHECK(b.item() == -110.5);
}

TEST_CASE("the saved state restores options too, and resumes bit for bit") {
  check_resumes_exactly<optim::SGD>(with_momentum);
  check_resumes_exactly<optim::Adam>(with_decay);
  check_resumes_exactly<optim::Adam>(lazily);
  check_resumes_exactly<optim::AdamW>(optim::AdamWOptions{.lr = 1.0 / 3});
}

TEST_CASE("state goes by name, not by position") {
  const Tensor a = parameter(0), b = parameter(0);
  optim::Adam original({{"a", a}}, {.lr = 1});
  original.add_group({{"b", b}}, {.lr = 2});
  a.backward();
  original.step();

  optim::Adam swapped({{"b", b}});
  swapped.add_group({{"a", a}}, {});
  swapped.load_state_dict(original.state_dict());

  CHECK(swapped.lr(0) == 2);
  CHECK(swapped.state_dict().at("a.step").item() == 1);
  CHECK(swapped.state_dict().at("b.step").item() == 0);
}

TEST_CASE("a state that does not fit is refused whole") {
  const Tensor a = parameter(0), b = parameter(0);
  optim::Adam original({{"a", a}}, {.lr = 1});
  original.add_group({{"b", b}}, {.lr = 2});
  (a + b).backward();
  original.step();
  const StateDict state = original.state_dict();

  optim::Adam one_group({{"a", a}, {"b", b}}, {.lr = 7});
  CHECK_ERROR(one_group.load_state_dict(state),
              "'a' and 'b' are in one group here, but were saved with lr 1 and 2");
  CHECK(one_group.lr() == 7);

  optim::Adam other({{"a", zeros({2})}, {"c", b}});
  for (const char* mismatch : {"'a.exp_avg' is float32 [1], but should be float32 [2]", "'c.step' is missing",
                               "'b.step' is unexpected"}) {
    CHECK_ERROR(other.load_state_dict(state), mismatch);
  }
  CHECK_ERROR(optim::SGD({{"a", a}}).load_state_dict(state),
              "this optimizer is SGD, but the state is Adam's");
}

TEST_CASE("a negative step count, which would make Adam divide by zero, is refused") {
  const Tensor a = parameter(0);
  optim::Adam adam({{"a", a}});
  a.backward();
  adam.step();

  StateDict state = adam.state_dict();
  state.tensors["a.step"] = full({}, -1, {.dtype = DType::int64});
  CHECK_ERROR(adam.load_state_dict(state), "'a.step' is negative");
}

TEST_CASE("an optimizer follows a model that moves after it was made") {
  nn::Linear layer(1, 1, {.bias = false});
  layer.weight.detach().fill_(0);
  optim::SGD sgd(layer.parameters(), {.lr = 1, .momentum = 0.5});

  for (const Device place : {Device::cpu(), device()}) {
    layer.to(place);
    sgd.zero_grad();
    layer(ones({1}, {.device = place})).backward();
    sgd.step();
  }
  CHECK(layer.weight.item() == -2.5);
}

TEST_CASE("two models with equal names do not collide") {
  const nn::Linear first(2, 2), second(2, 2);
  optim::Adam adam(first.parameters());

  CHECK_ERROR(adam.add_group(second.parameters(), {}), "two parameters are named 'weight'");
  CHECK_ERROR(adam.add_group(first.parameters("again"), {}), "'again.weight' is the same tensor as 'weight'");

  adam.add_group(second.parameters("second"), {});
  CHECK(adam.num_groups() == 2);
}

TEST_CASE("clipping counts a parameter once, merges its rows first, and leaves a small gradient alone") {
  const Tensor table = zeros({9, 1}, here()).requires_grad_(), gain = parameter(0);
  const NamedTensors parameters = {{"table", table}, {"gain", gain}, {"twin", table}};
  (sum(embedding(tensor<int64_t>({2, 2, 2}, device()), table, {.sparse = true})) + 4 * gain).backward();

  CHECK(optim::clip_grad_norm(parameters, 6).item() == 5);
  CHECK(gain.grad().item() == 4);

  CHECK(optim::clip_grad_norm(parameters, 1).item() == 5);
  CHECK_CLOSE(cat({table.grad()[2], gain.grad()}), tensor({0.6, 0.8}), 1e-6);
}

TEST_CASE("a step between forward and backward is caught") {
  const Tensor x = parameter(1);
  optim::SGD sgd({{"x", x}});
  x.backward();

  const Tensor loss = x * x;
  sgd.step();
  CHECK_ERROR(loss.backward(), "was changed in place");
}

TEST_CASE("options that make no sense are refused with their values") {
  CHECK_ERROR(optim::SGD({}, {.lr = -1}), "SGD: lr must be at least 0 and finite, but is -1");
  CHECK_ERROR(optim::SGD({}, {.nesterov = true}), "nesterov needs momentum");
  CHECK_ERROR(optim::Adam({}, {.beta2 = 1}), "beta2 must be at least 0 and below 1, but is 1");
  CHECK_ERROR(optim::AdamW({{"ids", arange(2)}}), "'ids' (int64 [2]) is not a contiguous float32 leaf");
  CHECK_ERROR(optim::SGD({}, {}).lr(1), "there is no group 1");
  CHECK_ERROR(optim::clip_grad_norm({}, -1), "but is -1");
}
