// Stands in front of glibc's allocator, to count the calls from all threads.

#include <array>
#include <atomic>
#include <cerrno>

#include "../two_teams.h"
#include "jobs.h"
#include "optim/rules.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* counted(void* memory) {
  ++allocations;
  return memory;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's own names for its allocator
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  return counted(__libc_malloc(bytes));
}

void* calloc(size_t count, size_t bytes) noexcept {
  return counted(__libc_calloc(count, bytes));
}

void* realloc(void* memory, size_t bytes) noexcept {
  return counted(__libc_realloc(memory, bytes));
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return counted(__libc_memalign(alignment, bytes));
}

int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace tandem::test {
namespace {

template <class Step>
int64_t steady_allocations(const Step& step) {
  constexpr int steps = 20;
  int64_t before = 0;

  for (int index = 0; index < 2 * steps; ++index) {
    if (index == steps) before = allocations;
    step();
  }
  return allocations - before;
}

void check_autoencoder(const dist::Group& world) {
  AutoencoderJob job(world);
  dist::CapturedStep step(world, [&](const Tensor& rows) { return job.step(rows); });

  const Tensor rows = rand({64, 10});
  CHECK(steady_allocations([&] { step(rows); }) == 0);
}

void check_teams(const dist::Group& world) {
  Trainer trainer(world, world.size() / 2, {.with_adam = true, .max_norm = 1});
  const Batch batch = part_of(samples(1, 16), trainer.team.shard(), Device::cpu());

  CHECK(steady_allocations([&] { trainer.step(batch); }) == 0);
}

void check_sharded_table(const dist::Group& world) {
  const dist::ShardedTable table(world, 100, 4, {.padding_id = 0});
  dist::GradientSync sync(world, table.parameters());
  optim::Adam adam(table.parameters(), {.lazy = true});
  const Tensor bags = randint(0, 100, {8, 3});

  CHECK(steady_allocations([&] {
          adam.zero_grad();
          const auto [rows, ids] = table.fetch(bags);
          const Tensor pooled = embedding_bag(ids, rows);

          sync.backward({{mean(pooled), 8}, {mean(pooled * pooled), 1 + world.rank()}});
          adam.step();
        }) == 0);
}

void check_sharded_pipeline(const dist::Group& world) {
  dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 3});
  const nn::Linear layer(10, 10);
  dist::GradientSync sync = pipeline.gradient_sync(layer.parameters(), {.shard_optimizer = true});
  optim::Adam adam(layer.parameters());

  const Tensor rows = ones({8, 10});
  const dist::Stage stage = {.forward = std::cref(layer),
                             .loss = [](const Tensor& a, const Tensor& b) { return mse_loss(a, b); }};

  CHECK(steady_allocations([&] {
          adam.zero_grad();
          pipeline.backward(sync, stage, rows, rows);
          adam.step();
        }) == 0);
}

void check_sharded_parameters(const dist::Group& world) {
  const nn::Sequential model{nn::Linear(10, 10), nn::Linear(10, 10), nn::Linear(10, 10), nn::Linear(10, 10)};
  dist::GradientSync sync(world, model.parameters(), {.shard_parameters = true});
  optim::Adam adam(model.parameters());
  const Tensor rows = ones({8, 10});

  CHECK(steady_allocations([&] {
          adam.zero_grad();
          sync.accumulate(sum(model(rows)), 8);
          sync.backward(sum(model(rows)), 8);
          adam.step();
        }) == 0);
}

TEST_CASE("allocations are counted") {
  CHECK(steady_allocations([] { return std::vector<int>(100); }) == 20);
}

TEST_CASE("a steady step in one process never calls malloc") {
  check_autoencoder(dist::Group());
  check_teams(dist::Group());
}

TEST_CASE("regions and ops with several outputs never call malloc") {
  const Tensor weight = ones({4, 3}).requires_grad_();
  const auto backward = [](autograd::Backward& pass) { pass.give(0, pass.grad(0) + pass.grad(1)); };

  CHECK(steady_allocations([&] {
          const Tensor x = weight * 2;
          const auto [a, b] = autograd::record("fork", std::array{x, x}, {x}, backward);
          sum(a[0] + a[1] + b.transpose().select(1, 2) + weight[3]).backward();
        }) == 0);
}

TEST_CASE("recompute calls malloc only for the exception that ends a rerun, and the fused head never") {
  const nn::Linear layer(4, 4);
  const Tensor x = ones({6, 4}), labels = arange(6) % 4;

  CHECK(steady_allocations([&] {
          const Tensor y = recompute([&](const Tensor& input) { return layer(dropout(input, 0.5)); }, x);
          linear_cross_entropy(y, layer.weight, labels, {.chunk_size = 4}).backward();
        }) == 20);
}

TEST_CASE("a steady step of a user's optimizer never calls malloc") {
  const nn::Embedding table(10, 4, {.sparse = true});
  optim::Custom<MyAdam> adam(table.parameters(), {.lazy = true});
  const Tensor ids = arange(3);

  CHECK(steady_allocations([&] {
          adam.zero_grad();
          sum(table(ids)).backward();
          adam.step();
          adam.set_lr(0.01);
        }) == 0);
}

TEST_CASE("a steady step on several ranks never calls malloc") {
  on_ranks(2, check_autoencoder);
  on_ranks(2, check_teams);
  on_ranks(4, check_teams);
  on_ranks(3, check_sharded_table);
  on_ranks(4, check_sharded_pipeline);
  on_ranks(2, check_sharded_parameters);
}

}  // namespace
}  // namespace tandem::test
