// What changes on the host between the calls of a captured step.

#include "two_teams.h"

namespace tandem::test {
namespace {

TEST_CASE("a captured step follows freezing and a module's mode") {
  const Tensor weight = parameter({1});
  const Tensor other = parameter({1});
  optim::SGD sgd({{"weight", weight}}, {.lr = 1});
  nn::Dropout dropout(1);

  int runs = 0;
  dist::CapturedStep step(device(), [&] {
    ++runs;
    sgd.zero_grad();
    other.zero_grad();
    sum(dropout(weight) + other).backward();
    sgd.step();
  });

  const auto change_in_three_steps = [&] {
    const double before = weight.item();
    for (int call = 0; call < 3; ++call) {
      step();
    }
    return weight.item() - before;
  };

  for (int round = 0; round < 2; ++round) {
    dropout.train();
    CHECK(change_in_three_steps() == 0);

    dropout.eval();
    CHECK(change_in_three_steps() == -3);

    weight.requires_grad_(false);
    CHECK(change_in_three_steps() == 0);
    weight.requires_grad_(true);
  }
  CHECK(runs == (device().is_cuda() ? 3 * 2 : 18));
}

TEST_CASE("other modules' modes cost a captured step nothing, and a plain parameter may begin to train") {
  const Tensor weight = ones({1}, here());
  const Tensor other = parameter({1});
  optim::SGD sgd({{"weight", weight}, {"other", other}}, {.lr = 1});

  int runs = 0;
  dist::CapturedStep step(device(), [&] {
    ++runs;
    sgd.zero_grad();
    sum(weight + other).backward();
    sgd.step();
  });

  std::vector<nn::Dropout> snapshots;
  for (int call = 0; call < 4; ++call) {
    snapshots.emplace_back().eval();
    step();
  }
  CHECK(runs == (device().is_cuda() ? 2 : 4));

  weight.requires_grad_();
  step();
  CHECK(weight.item() == 0);
}

TEST_CASE("a captured step notices when another's result, which it refers to, is gone") {
  Tensor scale = ones({1}, here());
  Tensor result;
  dist::CapturedStep first(device(), [&] { return scale + 1; });
  dist::CapturedStep second(device(), [&] { return result * 2; });

  for (int call = 0; call < 8; ++call) {
    if (call == 4) scale = scale * 10;
    result = first();
    CHECK(second().item() == (call < 4 ? 4 : 22));
  }
}

TEST_CASE("a captured step follows the precision") {
  const Tensor x = full({1, 1}, 1 + 0x1p-10, here());
  dist::CapturedStep step(device(), [&] { return matmul(x, x); });

  for (const Precision wanted : {Precision::bfloat16, Precision::float32}) {
    set_precision(wanted);
    for (int call = 0; call < 3; ++call) {
      CHECK((step().item() == 1) == (wanted == Precision::bfloat16));
    }
  }
}

TEST_CASE("a captured step starts over when a tensor that it uses is replaced, on any rank") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter({1});
    dist::GradientSync sync(world, {{"weight", weight}});
    Tensor slope = ones({1}, here());

    dist::CapturedStep step(world, [&] {
      weight.zero_grad();
      sync.backward(sum(weight * slope), 1);
      return weight.grad();
    });

    for (int call = 0; call < 9; ++call) {
      const int phase = call / 4;
      if (call % 4 == 0 && world.rank() == 1) slope = full({1}, 1 + 2 * phase, here());
      CHECK(step().item() == 1 + phase);
    }
  });
}

TEST_CASE("so it does for state that the step itself rebinds") {
  Tensor total = zeros({}, here());
  dist::CapturedStep step(device(), [&] { total = total + 1; });

  for (int call = 1; call <= 6; ++call) {
    step();
    CHECK(total.item() == call);
  }
}

}  // namespace
}  // namespace tandem::test
