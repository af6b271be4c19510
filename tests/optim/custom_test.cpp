#include "rules.h"

namespace tandem::test {
namespace {

using Mine = optim::Custom<MyAdam>;

Tensor ids_of(std::initializer_list<int64_t> ids) {
  return tensor<int64_t>(ids, device());
}

/// A table with row-sparse gradients, and a dense parameter.
struct SmallModel {
  Tensor table = Generator(1).normal({5, 3}).to(device()).requires_grad_();
  Tensor gain = Generator(2).normal({3}).to(device()).requires_grad_();
  NamedTensors parameters = {{"table", table}, {"gain", gain}};

  void step(optim::Optimizer& optimizer, const Tensor& ids) const {
    optimizer.zero_grad();
    mean(sin(embedding(ids, table, {.sparse = true}) * gain)).backward();
    optimizer.step();
  }

  void train(optim::Optimizer& optimizer, int64_t first_step, int64_t end_step) const {
    for (int64_t index = first_step; index < end_step; ++index) {
      step(optimizer, ids_of({index % 5, 2, 2}));
    }
  }

  Tensor weights() const { return cat({table.reshape({-1}), gain}).detach(); }
};

/// A rule that does as it is told.
struct Scripted {
  static constexpr const char* name = "Scripted";
  static constexpr auto granularity = optim::Granularity::element;

  optim::LearningRate lr = 1;
  std::function<void(optim::Declaration&)> declare = [](optim::Declaration& rule) { rule.state("kept"); };
  std::function<void(optim::Update&)> update = {};
};

TEST_CASE("a user's Adam follows the built-in one, with groups and a schedule") {
  const auto train = [&]<class Optimizer>(const SmallModel& model, std::type_identity<Optimizer>) {
    Optimizer optimizer({{"table", model.table}}, {.lr = 0.05, .eps = 1e-3, .weight_decay = 0.1});
    optimizer.add_group({{"gain", model.gain}}, {.lr = 0.2, .beta1 = 0.5, .beta2 = 0.9});
    optim::Schedule schedule(optimizer, optim::warmup(4));

    for (int step = 0; step < 6; ++step) {
      model.train(optimizer, step, step + 1);
      schedule.step();
    }
    return optimizer.state_dict();
  };

  const SmallModel model, reference;
  const StateDict state = train(model, std::type_identity<Mine>());
  StateDict expected = train(reference, std::type_identity<optim::Adam>());
  expected.metadata["algorithm"] = "MyAdam";

  CHECK_CLOSE(model.weights(), reference.weights(), 1e-5);
  CHECK(state.metadata == expected.metadata);
  for (const auto& [name, tensor] : expected.tensors) {
    CHECK_CLOSE(state.at(name), tensor, 1e-5);
  }
}

TEST_CASE("a user's optimizer resumes bit for bit, options included") {
  const MyAdam options = {.lr = 1.0 / 30, .beta1 = 0.7, .weight_decay = 0.1, .lazy = true};
  const ScratchFolder folder;
  const SmallModel model, reference;

  Mine before(model.parameters, options);
  model.train(before, 0, 2);
  save(before.state_dict(), folder.path("x"));

  Mine after(model.parameters);
  after.load_state_dict(load(folder.path("x")));
  model.train(after, 2, 4);

  Mine unbroken(reference.parameters, options);
  reference.train(unbroken, 0, 4);
  CHECK_EQUAL(model.weights(), reference.weights());
}

TEST_CASE("a user's lazy optimizer touches only the rows present, and their state") {
  const SmallModel model, reference;
  Mine lazy(model.parameters, {.lr = 0.1, .weight_decay = 0.5, .lazy = true});
  Mine dense(reference.parameters, {.lr = 0.1, .weight_decay = 0.5});

  const Tensor before = model.table.detach().clone();
  model.step(lazy, ids_of({3, 1, 3, 3}));
  reference.step(dense, ids_of({3, 1, 3, 3}));

  for (int64_t row = 0; row < 5; ++row) {
    const bool is_present = row == 1 || row == 3;
    const Tensor dense_average = dense.state_dict().at("table.exp_avg")[row];

    CHECK(sum(reference.table[row] == before[row]).item() == 0);
    CHECK_EQUAL(model.table[row], is_present ? reference.table[row] : before[row]);
    CHECK_EQUAL(lazy.state_dict().at("table.exp_avg")[row], is_present ? dense_average : zeros({3}));
  }
}

TEST_CASE("a rule can keep one number for each row, from a first value of its own") {
  for (const bool sparse : {false, true}) {
    const Tensor table = zeros({3, 2}, here()).requires_grad_();
    optim::Custom<RowScaled> optimizer({{"table", table}}, {.lr = 6});
    const StateDict fresh = optimizer.state_dict();

    sum(embedding(ids_of({1}), table, {.sparse = sparse}) * tensor({3, 4}, device())).backward();
    optimizer.step();
    CHECK_CLOSE(table, tensor({0, 0, -3, -4, 0, 0}).reshape({3, 2}), 1e-6);

    optim::Custom<RowScaled> resumed({{"table", table}});
    resumed.load_state_dict(optimizer.state_dict());
    CHECK_EQUAL(resumed.state_dict().at("table.sum"), tensor({11, 36, 11}).unsqueeze(1));

    optimizer.load_state_dict(fresh);
    CHECK_EQUAL(optimizer.state_dict().at("table.sum"), full({3, 1}, 11));
  }
}

TEST_CASE("a rule for whole parameters sees a whole table, and cannot be lazy") {
  const Tensor table = zeros({3, 1}, here()).requires_grad_();
  optim::Custom<Normalized> optimizer({{"table", table}}, {.lr = 2.5, .repeats = 2});

  sum(embedding(ids_of({0, 0, 0, 2, 2, 2, 2}), table, {.sparse = true})).backward();
  optimizer.step();
  CHECK_CLOSE(table.squeeze(1), tensor({-3, 0, -4}), 1e-6);
  CHECK_EQUAL(optimizer.state_dict().at("table.norms"), full({}, 5));

  CHECK_ERROR(optimizer.add_group({}, {.lazy = true}), "Normalized: it needs whole parameters");

  StateDict state = optimizer.state_dict();
  state.metadata["table.repeats"] = "1e30";
  CHECK_ERROR(optimizer.load_state_dict(state), "the repeats of 'table'");

  state.metadata["table.repeats"] = "0";
  CHECK_ERROR(optimizer.load_state_dict(state), "repeats must be at least 1 and finite, but is 0");
  CHECK(optimizer.state_dict().metadata.at("table.repeats") == "2");
}

TEST_CASE("a captured step of a user's optimizer equals an eager one, and follows set_lr") {
  const SmallModel model, reference;
  Mine replayed(model.parameters, {.lazy = true}), eager(reference.parameters, {.lazy = true});

  int calls = 0;
  dist::CapturedStep step(device(), [&](const Tensor& ids) {
    ++calls;
    model.step(replayed, ids);
  });

  for (int64_t index = 0; index < 5; ++index) {
    replayed.set_lr(0.1 / (1 + index));
    eager.set_lr(0.1 / (1 + index));
    step(ids_of({index, 2, 2}));
    reference.step(eager, ids_of({index, 2, 2}));
  }
  CHECK_EQUAL(model.weights(), reference.weights());
  CHECK(calls == (device().is_cuda() ? 2 : 5));

  StateDict state = eager.state_dict();
  replayed.load_state_dict(state);
  if (device().is_cpu()) return;

  state.metadata["table.beta1"] = state.metadata["gain.beta1"] = "0.5";
  CHECK_ERROR(replayed.load_state_dict(state), "saved with beta1 0.5, but a captured step has 0.9");
}

TEST_CASE("a user's optimizer changes nothing in a step that meets a bad id") {
  const SmallModel model, reference;
  Mine optimizer(model.parameters, {.lazy = true}), healthy(reference.parameters, {.lazy = true});

  // Replayed, so that the host cannot notice the fault before the update is queued.
  dist::CapturedStep step(device(), [&](const Tensor& ids) { model.step(optimizer, ids); });
  const auto good_step = [&] {
    step(ids_of({1, 2}));
    reference.step(healthy, ids_of({1, 2}));
  };

  good_step();
  good_step();
  CHECK_ERROR((step(ids_of({1, 7})), synchronize(device())), "7");
  good_step();

  CHECK_EQUAL(model.weights(), reference.weights());
  for (const auto& [name, tensor] : healthy.state_dict().tensors) {
    CHECK_EQUAL(optimizer.state_dict().at(name), tensor);
  }
}

TEST_CASE("a rule's mistakes are named, and change nothing") {
  const Tensor x = ones({2}, here()).requires_grad_();
  sum(x).backward();

  const auto step_with = [&](const std::function<void(optim::Update&)>& mistake) {
    const auto update = [&](optim::Update& part) {
      part.parameter.fill_(9);
      part.grad.fill_(9);
      mistake(part);
    };
    optim::Custom<Scripted>({{"x", x}}, {.update = update}).step();
  };
  CHECK_ERROR(step_with([](optim::Update& u) { u.state("lost"); }), "has not declared the state 'lost'");
  CHECK_ERROR(step_with([](optim::Update& u) { u.state("kept") = {}; }), "leaves 'kept' undefined");
  CHECK_ERROR(step_with([](optim::Update& u) { u.state("kept") = sum(u.grad); }),
              "Scripted: the update turns 'kept' from float32 [2]");
  CHECK_ERROR(step_with([](optim::Update& u) {
                Tensor copy = u.state("kept");
                copy = copy + 1;
              }),
              "the update never writes 'kept'");
  CHECK_EQUAL(x, ones({2}));
  CHECK_EQUAL(x.grad(), ones({2}));

  const auto declare_with = [&](const std::function<void(optim::Declaration&)>& declare) {
    return optim::Custom<Scripted>({}, {.declare = declare});
  };
  double number = 0;
  CHECK_ERROR(declare_with([&](optim::Declaration& rule) { rule.option("lr", number); }), "declared twice");
  CHECK_ERROR(declare_with([](optim::Declaration& rule) { rule.state("step"); }), "declared twice");
  CHECK_ERROR(
      declare_with([](optim::Declaration& rule) { rule.state("x", {.per = optim::Granularity::row}); }),
      "covers more than the rule's granularity");
  CHECK_ERROR(Mine({}, {.beta2 = 1}), "MyAdam: beta2 must be at least 0 and below 1, but is 1");
  CHECK_ERROR(Mine({}, {}).set_lr(-1), "MyAdam: lr must be at least 0 and finite, but is -1");
}

/// It needs the whole parameter, but does not say so.
struct Understated {
  static constexpr const char* name = "Understated";
  static constexpr auto granularity = optim::Granularity::element;

  optim::LearningRate lr = 1;
  bool lazy = true;

  void declare(optim::Declaration&) {}
  void update(optim::Update& update) const { update.parameter -= update.grad / sum(abs(update.grad)); }
};

TEST_CASE("a rule that reduces over more than its granularity is refused when it gets only a part") {
  const Tensor table = zeros({4, 2}, here()).requires_grad_();
  optim::Custom<Understated> optimizer({{"table", table}});

  sum(embedding(arange(2, device()), table, {.sparse = true})).backward();
  CHECK_ERROR(optimizer.step(), "Understated: the update reduces [2, 2] to [1, 1]");
  CHECK_EQUAL(table, zeros({4, 2}));
}

}  // namespace
}  // namespace tandem::test
