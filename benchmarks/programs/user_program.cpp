// A user's first program. The benchmark is the time that it takes to compile.

#include <cstdio>

#include <tandem/tandem.h>

using namespace tandem;

int main() {
  const dist::Group world = dist::init();
  nn::Sequential model{nn::Linear(10, 10), nn::ReLU(), nn::Linear(10, 10)};
  model.to(world.device());

  dist::GradientSync sync(world, model.parameters());
  optim::SGD sgd(model.parameters(), {.lr = 0.01, .momentum = 0.9});
  data::Loader loader(data::from_tensors({rand({6400, 10})}),
                      {.batch_size = 64, .shard = world.shard(), .device = world.device()});

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    sgd.zero_grad();
    Tensor loss = mse_loss(model(batch[0]), batch[0]);
    sync.backward(loss, batch.size());
    sgd.step();
    return loss;
  });

  for (const data::Batch& batch : loader) {
    std::printf("loss %.4f\n", step(batch).item());
  }
}
