// Trains with a kernel, a fused op and an optimizer of its own, on two ranks. Usage: extension cpu|cuda

#include <cmath>
#include <cstdio>
#include <filesystem>

#include "ops.h"
#include "rmsprop.h"

using namespace tandem;

namespace {

constexpr int64_t steps = 12;
constexpr int64_t poisoned_step = 4;

struct Model : nn::Module {
  nn::Linear& in = add("in", nn::Linear(6, 80));
  nn::Linear& out = add("out", nn::Linear(40, 3));

  Tensor operator()(const Tensor& x) const {
    const std::vector<Tensor> halves = split(in(x), 40, 1);
    return out(center(swiglu(halves[0], halves[1])));
  }
};

void expect(bool holds, const std::string& claim) {
  if (!holds) throw Error("it is not true that " + claim);
}

Tensor weights_of(const Model& model) {
  std::vector<Tensor> parts;
  for (const auto& [name, parameter] : model.parameters())
    parts.push_back(parameter.detach().to(Device::cpu()).reshape({-1}));
  return cat(parts);
}

double distance(const Tensor& a, const Tensor& b) {
  return amax(abs(a - b)).item();
}

/// Goes on from the checkpoint in `folder`, if there is one, until step `end`. Returns the weights.
Tensor train(const dist::Group& world, const std::string& folder, int64_t end) {
  manual_seed(1);
  const Tensor samples = randn({16, 6});
  Model model;
  model.to(world.device());

  dist::GradientSync sync(world, model.parameters(), {.shard_optimizer = true, .skip_non_finite = true});
  optim::Custom<RmsProp> optimizer(model.parameters());
  dist::Checkpoint checkpoint(folder, world, {.every = 0});
  checkpoint.track(world, {{"model", model}, {"optimizer", optimizer}});
  checkpoint.resume();

  int calls = 0;
  dist::CapturedStep step(world, [&](const Tensor& x) {
    ++calls;
    optimizer.zero_grad();
    const Tensor loss = mse_loss(model(x), x.slice(1, 0, 3));
    sync.backward(loss, x.size(0));
    optimizer.step();
    return loss;
  });

  const int64_t first = checkpoint.steps();
  std::vector<double> losses;

  for (int64_t i = first; i < end; ++i) {
    const Tensor before = weights_of(model);
    const Tensor batch = samples.clone();
    if (i == poisoned_step) batch[15].fill_(NAN);

    optimizer.set_lr(1e-2 / std::sqrt(i + 1));
    losses.push_back(step(split(batch, 16 / world.size())[world.rank()].to(world.device())).item());
    checkpoint.step();

    expect((distance(before, weights_of(model)) == 0) == (i == poisoned_step),
           "only the NaN step is skipped");
  }
  checkpoint.save();

  expect(losses.back() < losses.front(), "the loss falls");
  expect(sync.skipped_steps().count == (first <= poisoned_step), "the NaN step is counted");
  expect(world.device().is_cpu() || calls == 2, "the step is captured, and then replayed");
  return weights_of(model);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const bool on_gpus = argc > 1 && argv[1] == std::string("cuda");
    const dist::Group world =
        dist::init({.ranks = 2, .device = on_gpus ? dist::DeviceKind::cuda : dist::DeviceKind::cpu});

    const std::string runs = std::string(argv[0]) + (on_gpus ? ".cuda/" : ".cpu/");
    if (world.rank() == 0) std::filesystem::remove_all(runs);
    world.barrier();

    const Tensor whole = train(world, runs + "whole", steps);
    const Tensor halfway = train(world, runs + "resumed", steps / 2);
    const Tensor resumed = train(world, runs + "resumed", steps);
    expect(distance(whole, halfway) > 0 && distance(whole, resumed) == 0,
           "a resumed run ends in the same bits");

    if (world.rank() == 0) {
      const double error = distance(whole, train(dist::Group(Device::cpu()), runs + "alone", steps));
      std::printf("two ranks differ from one on the CPU by %g\n", error);
      expect(error < 1e-5, "they match");
    }
    world.barrier();
  } catch (const std::exception& error) {
    return dist::report_failure(error);
  }
}
