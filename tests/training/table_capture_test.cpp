// Captured steps whose exchanges of rows are sized from real counts.

#include "table_teams.h"

namespace tandem::test {
namespace {

/// Samples whose ids are among the first `words` multiples of `stride`.
Batch samples_of_few_words(uint64_t seed, int64_t words, int64_t stride = 1) {
  Batch batch = samples(seed, 48);
  Generator random(seed);

  batch[0] = random.integers(batch[0].shape(), 0, words) * stride;
  batch[1] = random.integers(batch[1].shape(), 0, words) * stride;
  return batch;
}

/// Trains on batches that come to need more rows, captured and not. Returns how often the step's function
/// ran.
int check_growing_batches(const dist::Group& world, const TableLayout& layout, bool ids_from_device) {
  const Recipe recipe = {.with_adam = true, .max_norm = 0.2};
  TableTrainer eager(world, layout, recipe);
  TableTrainer captured(world, layout, recipe);
  int runs = 0;

  dist::CapturedStep step(world, [&](Batch predicted, const Batch& classified) {
    if (ids_from_device) predicted[0] = predicted[0] + 0;
    captured.step(predicted, classified);
    ++runs;
  });

  const Batch batches[] = {samples_of_few_words(0, 2), samples_of_few_words(1, 2),
                           samples_of_few_words(2, 3), samples_of_few_words(3, 20, 2),
                           samples_of_few_words(4, 2), samples_of_few_words(3, 20, 2)};

  for (const Batch& batch : batches) {
    eager.step(eager.part(batch, true), eager.part(batch, false));
    step(captured.part(batch, true), captured.part(batch, false));
  }

  CHECK(dist::checksum(captured.parameters()) == dist::checksum(eager.parameters()));
  return runs;
}

TEST_SUITE("gpu") {
  TEST_CASE("a batch that needs more rows than any before gets a larger graph, and the same bits") {
    on_ranks(2, [](const dist::Group& world) {
      const bool captures = cuda_device_count() >= world.size();

      for (const TableLayout& layout : {TableLayout{together}, TableLayout{1, /*is_sharded=*/false}}) {
        INFO(layout.is_sharded);
        CHECK(check_growing_batches(world, layout, /*ids_from_device=*/false) == (captures ? 3 : 6));
      }
    });
  }

  TEST_CASE("ids that the GPU makes are captured with room for any batch") {
    on_ranks(2, [](const dist::Group& world) {
      check_growing_batches(world, {1}, /*ids_from_device=*/true);
      check_growing_batches(world, {together, /*is_sharded=*/false}, /*ids_from_device=*/true);
    });
  }

  TEST_CASE("a graph that was not the last one used is outgrown too") {
    on_ranks(2, [](const dist::Group& world) {
      const dist::ShardedTable table(world, 200, 1);
      table.weight.detach().copy_(own_rows_of(arange(200).to(DType::float32).unsqueeze(1), world));

      const NoGrad no_grad;
      dist::CapturedStep total(world, [&](const Tensor& wanted) {
        const auto [rows, ids] = table.fetch(wanted);
        return sum(embedding(ids, rows));
      });

      for (const int64_t spread : {0, 0, 0, 1, 2}) {
        for (const int64_t count : {60, 70}) {
          const Tensor ids = arange(count) * (world.rank() == 1 ? spread : 0);
          CHECK(total(ids.to(device())).item() == sum(ids).item());
        }
      }
    });
  }

  TEST_CASE("rows that were fetched outside a graph cannot be looked up in it") {
    const dist::ShardedTable table(dist::Group(device()), 6, 2);
    const dist::Fetched early = table.fetch(arange(3, device()));
    dist::CapturedStep step(device(), [&] { return embedding(early.ids, early.rows); });

    step();
    CHECK_ERROR(step(), "fetched outside the captured step");
  }

  TEST_CASE("ids that change behind Tandem's back are an error, and no row is dropped in silence") {
    on_ranks(2, [](const dist::Group& world) {
      const dist::ShardedTable sharded(world, 100, 1);
      const Tensor replicated = zeros({100, 1}, here()).requires_grad_();
      dist::GradientSync sync(world, {{"replicated", replicated}});

      const Tensor ids = zeros({50}, {.dtype = DType::int64}).to(device());
      from_blob(ids.raw_data(), ids.shape(), {.dtype = ids.dtype(), .device = device()}).copy_(arange(50));

      CHECK_ERROR((sharded.fetch(ids), synchronize(device())), "ids were changed on the GPU");
      CHECK_ERROR(
          (sync.backward(sum(embedding(ids, replicated, {.sparse = true})), 1), synchronize(device())),
          "ids were changed on the GPU");
    });
  }
}

}  // namespace
}  // namespace tandem::test
