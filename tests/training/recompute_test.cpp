// Recomputation and the fused head beside gradient sync, pipelines and capture.

#include "support/ranks.h"

namespace tandem::test {
namespace {

/// One block with dropout, recomputed or not, and a head.
struct RecomputedModel : nn::Module {
  nn::Linear& up = add("up", nn::Linear(4, 8));
  nn::Linear& down = add("down", nn::Linear(8, 4));
  Tensor& head = add_parameter("head", randn({5, 4}));
  bool recomputes;

  explicit RecomputedModel(bool recomputes) : recomputes(recomputes) { to(device()); }

  Tensor operator()(const Tensor& x) const {
    const auto block = [this](const Tensor& input) {
      return input + down(dropout(tanh(up(input + rand({4}, here()))), 0.25));
    };
    return recomputes ? recompute(block, x) : block(x);
  }

  Tensor loss(const Tensor& y, const Tensor& labels) const {
    return linear_cross_entropy(y, head, labels, {.chunk_size = 3});
  }
};

int64_t weights_after_steps(const dist::Group& world, bool recomputes, bool captured) {
  manual_seed(world.rank());
  const RecomputedModel model(recomputes);
  dist::GradientSync sync(world, model.parameters(), {.bucket_bytes = 64});
  optim::SGD sgd(model.parameters(), {.lr = 0.1});

  const auto step = [&](const Tensor& x, const Tensor& labels) {
    sgd.zero_grad();
    for (const bool is_last : {false, true}) {
      const Tensor trunk = model(model(x));
      const dist::Losses losses = {{model.loss(trunk, labels), 4}, {mean(trunk * trunk), 1 + world.rank()}};
      is_last ? sync.backward(losses) : sync.accumulate(losses);
    }
    sgd.step();
  };
  dist::CapturedStep captured_step(world, step);

  for (int index = 0; index < 4; ++index) {
    const Tensor x = randn({4, 4}, here()), labels = randint(0, 5, {4}, device());
    captured ? captured_step(x, labels) : step(x, labels);
  }
  return dist::checksum(model.parameters());
}

int64_t stage_gradient(const dist::Group& world, bool recomputes) {
  manual_seed(1);
  const Tensor x = randn({6, 4}, here());
  const RecomputedModel model(recomputes);

  dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 3});
  dist::GradientSync sync = pipeline.gradient_sync(model.parameters());
  const auto loss = [](const Tensor& y, const Tensor& target) { return mse_loss(y, target); };

  pipeline.backward(sync, {.forward = std::cref(model), .loss = loss}, x, x);
  return dist::checksum({{"up", model.up.weight.grad()}});
}

TEST_CASE("recompute changes no bit with accumulation, several losses, capture or a pipeline") {
  on_ranks(2, [](const dist::Group& world) {
    CHECK(weights_after_steps(world, true, true) == weights_after_steps(world, false, false));
    CHECK(stage_gradient(world, true) == stage_gradient(world, false));

    const auto gathers = [&](const Tensor& x) { return dist::gather(world, x); };
    CHECK_ERROR(recompute(gathers, ones({1, 2}, here())), "gather: it cannot run twice");
  });
}

TEST_CASE("what one of several losses recomputes is not kept for the next") {
  const Tensor weight = ones({2}, here()).requires_grad_();
  dist::GradientSync sync(dist::Group(device()), {{"weight", weight}});
  int reruns = 0;

  const Tensor trunk = recompute([&] {
    reruns += is_recomputing();
    return exp(weight);
  });
  sync.backward({{sum(trunk), 1}, {mean(trunk), full({}, 2, here())}});

  // A count on a GPU takes a pass for each loss.
  CHECK(reruns == (device().is_cuda() ? 2 : 1));
  CHECK_CLOSE(weight.grad(), 1.5 * trunk.detach(), 1e-6);
}

}  // namespace
}  // namespace tandem::test
