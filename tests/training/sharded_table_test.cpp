// Row-sharded tables, and replicated ones behind the same calls, against one process.

#include "optim/rules.h"
#include "table_teams.h"

namespace tandem::test {
namespace {

int table_steps() {
  return device().is_cpu() ? 50 : 4;
}

Tensor ids_here(const std::vector<int64_t>& ids) {
  return tensor(ids).to(device());
}

/// A table of ones, whose SGD step with a rate of 1 shows the gradient. Its decay shows which rows were
/// touched.
struct OnesTable {
  explicit OnesTable(const dist::Group& world, int64_t rows = 6, dist::GradientSyncOptions options = {})
      : table(world, rows, 1),
        sync(world, table.parameters(), options),
        sgd(table.parameters(), {.lr = 1, .weight_decay = 0.5, .lazy = true}) {
    table.weight.detach().fill_(1);
  }

  Tensor sum_of(const std::vector<int64_t>& wanted) const {
    const auto [rows, ids] = table.fetch(ids_here(wanted));
    return sum(embedding(ids, rows));
  }

  void check_rows(const std::vector<float>& whole) const {
    CHECK_CLOSE(table.weight.detach(), own_rows_of(tensor(whole).unsqueeze(1), table.group()), 1e-6);
  }

  dist::ShardedTable table;
  dist::GradientSync sync;
  optim::SGD sgd;
};

TEST_CASE("a sharded table starts as an Embedding would on the first rank") {
  on_ranks(3, [](const dist::Group& world) {
    for (const int64_t rows : {0, 2, 11}) {
      manual_seed(7);
      const nn::Embedding whole(rows, 5, {.padding_id = rows > 2 ? std::optional<int64_t>(4) : std::nullopt});
      const Tensor next_draw = rand({3});

      manual_seed(7 + world.rank());
      const dist::ShardedTable table(world, rows, 5,
                                     {.padding_id = rows > 2 ? std::optional<int64_t>(4) : std::nullopt});

      CHECK_EQUAL(table.weight.detach(), own_rows_of(whole.weight, world));
      if (world.rank() == 0) CHECK_EQUAL(rand({3}), next_draw);
    }
  });
}

TEST_CASE("fetched rows and ids give what the whole table would") {
  on_ranks(3, [](const dist::Group& world) {
    manual_seed(1);
    const nn::Embedding whole(50, 3, {.padding_id = 7});
    manual_seed(1);
    const dist::ShardedTable table(world, 50, 3, {.padding_id = 7});

    // The padding row is read like any other, if it is given a value.
    whole.weight.detach()[7].fill_(2);
    if (world.rank() == 7 % 3) table.weight.detach()[7 / 3].fill_(2);

    const Tensor all = Generator(world.rank()).integers({9 * world.rank(), 6}, 0, 50);
    const std::vector<Tensor> lookups = {all, all.to(DType::int32).slice(1, 1, 4), all.transpose(0, 1)[2],
                                         tensor<int64_t>({7, 1, 4, 49, 7, 10}).reshape({1, 2, 3}),
                                         tensor<int64_t>({3})[0]};

    for (const Tensor& wanted : lookups) {
      const auto [rows, ids] = table.fetch(wanted.to(device()));
      CHECK_EQUAL(embedding(ids, rows).detach(), whole(wanted).detach());
    }

    const Tensor on_device = all.to(device());
    const auto both = dist::fetch({{table, on_device.slice(1, 0, 2)}, {table, on_device.transpose(0, 1)[5]}});
    CHECK(both[0].rows.is_same(both[1].rows));
    CHECK_EQUAL(embedding(both[1].ids, both[1].rows).detach(), whole(all.transpose(0, 1)[5]).detach());
    CHECK_CLOSE(embedding_bag(both[0].ids, both[0].rows).detach(),
                embedding_bag(all.slice(1, 0, 2), whole.weight, {.padding_id = 7}).detach(), 1e-6);
  });
}

TEST_CASE("one fetch serves many tables of different shapes") {
  on_ranks(2, [](const dist::Group& world) {
    std::vector<dist::ShardedTable> tables;
    std::vector<nn::Embedding> wholes;
    std::vector<dist::Lookup> lookups;
    constexpr int count = 35;

    for (int index = 0; index < count; ++index) {
      manual_seed(index);
      wholes.emplace_back(1 + index, 1 + index % 4);
      manual_seed(index);
      tables.emplace_back(world, 1 + index, 1 + index % 4);
    }

    // The ranks name them in opposite orders.
    const auto table_at = [&](int place) { return world.rank() == 0 ? place : count - 1 - place; };
    for (int place = 0; place < count; ++place) {
      lookups.push_back({tables[table_at(place)], randint(0, 1 + table_at(place), {5}).to(device())});
    }

    for (int place = 0; const auto& [rows, ids] : dist::fetch(lookups)) {
      CHECK_EQUAL(embedding(ids, rows).detach(),
                  wholes[table_at(place)](lookups[place].ids.to(Device::cpu())).detach());
      ++place;
    }
  });
}

TEST_CASE("every layout of tables trains as one process does") {
  const auto check_layouts = [](const dist::Group& world) {
    for (const int predictors : {together, 1, 2}) {
      if (predictors >= world.size()) continue;

      for (const TableLayout& layout :
           {TableLayout{predictors}, TableLayout{predictors, /*is_sharded=*/false},
            TableLayout{predictors, true, /*world_owns_output=*/true}}) {
        INFO(predictors, " ", layout.is_sharded, " ", layout.world_owns_output);
        check_tables_against_one_process(world, layout,
                                         {.steps = table_steps(), .with_adam = predictors == 1});
      }
    }
  };

  check_layouts(dist::Group(device()));
  for (const int ranks : {2, 3, 4}) {
    if (device().is_cpu() || ranks == 4) on_ranks(ranks, check_layouts);
  }
}

TEST_CASE(
    "tables and several losses keep clipping, accumulation, counts on the device and a sharded optimizer") {
  on_ranks(3, [](const dist::Group& world) {
    const int steps = table_steps();
    const Recipe recipes[] = {
        {.steps = steps, .max_norm = 0.2, .sync = {.bucket_bytes = 1}},
        {.steps = steps, .with_adam = true, .micro_batches = 3},
        {.steps = steps, .with_adam = true, .micro_batches = 2, .count_on_device = true},
        {.steps = steps,
         .max_norm = 0.2,
         .count_on_device = true,
         .sync = {.shard_optimizer = true, .skip_non_finite = true}}};

    for (int index = 0; const Recipe& recipe : recipes) {
      for (const TableLayout& layout :
           {TableLayout{together}, TableLayout{together, false}, TableLayout{2}}) {
        INFO("recipe ", index, ", layout ", layout.predictors, " ", layout.is_sharded);
        check_tables_against_one_process(world, layout, recipe);
      }
      ++index;
    }
  });
}

TEST_CASE("a rerun on sharded tables gives the same bits") {
  on_ranks(3, [](const dist::Group& world) {
    const auto run = [&] {
      TableTrainer trainer(world, {together}, {.with_adam = true, .max_norm = 0.2});
      for (int step = 0; step < 3; ++step) {
        trainer.step(trainer.part(samples(step, 60), true), trainer.part(samples(9 + step, 30), false));
      }
      return dist::checksum(trainer.parameters());
    };

    const int64_t first = run();
    CHECK(run() == first);
  });
}

TEST_CASE("only rows that get a gradient move") {
  on_ranks(2, [](const dist::Group& world) {
    OnesTable job(world);

    // Rows 4 and 5 are fetched and not used; and the ids of a rank whose count is 0 do not count.
    const auto fetched =
        dist::fetch({{job.table, ids_here({world.rank(), 2, 2})}, {job.table, ids_here({4, 5})}});
    job.sum_of({3});
    job.sync.backward(sum(embedding(fetched[0].ids, fetched[0].rows)), world.rank());
    job.sgd.step();
    job.check_rows({1, -0.5, -1.5, 1, 1, 1});

    // All rows have one owner, and the other has nothing to do.
    job.sgd.zero_grad();
    job.sync.backward(job.sum_of({0, 4}), full({}, 1, here()));
    job.sgd.step();
    job.check_rows({-0.5, -0.5, -1.5, 1, -0.5, 1});

    job.sgd.zero_grad();
    job.sync.backward(job.sum_of({3, 5}), full({}, 0, here()));
    job.sgd.step();
    job.check_rows({-0.5, -0.5, -1.5, 1, -0.5, 1});
    CHECK(job.sgd.state_dict().at("weight.step").item() == 2);
  });
}

TEST_CASE("fetched rows may go through any op before their lookup, and the owner's gradient can be read") {
  on_ranks(2, [](const dist::Group& world) {
    OnesTable job(world);

    const auto [rows, ids] = job.table.fetch(ids_here({1, 2 + world.rank(), 1}));
    CHECK_ERROR(job.sync.backward(sum(rows * rows), 1), "other than through a lookup");
    CHECK_ERROR(ids != 0, "were renumbered by a fetch");
    CHECK_ERROR(rows.detach().fill_(0), "write to the table's weight");

    job.sync.backward(sum(embedding(ids.slice(0, 0, 2), rows * rows)), 1);
    CHECK_EQUAL(job.table.weight.grad(), own_rows_of(tensor({0, 2, 1, 1, 0, 0}).unsqueeze(1), world));

    // Without zero_grad, the next step's gradient is added.
    job.sync.backward(job.sum_of({5}), 1);
    CHECK_EQUAL(job.table.weight.grad(), own_rows_of(tensor({0, 2, 1, 1, 0, 1}).unsqueeze(1), world));
  });
}

TEST_CASE("zero_grad discards micro-batches on fetched rows") {
  on_ranks(2, [](const dist::Group& world) {
    OnesTable job(world);

    job.sync.accumulate(job.sum_of({0, 1}), 5);
    CHECK_ERROR(job.sgd.step(), "'weight' has not been reduced");
    job.sgd.zero_grad();

    const Tensor first = job.sum_of({0});
    job.sync.accumulate({{first, 5}, {job.sum_of({1}), 2}});
    CHECK_ERROR(job.sgd.step(), "'weight' has not been reduced");
    CHECK_ERROR(job.sync.backward({}, 0), "has 1 losses, but the step's earlier ones had 2");
    job.sgd.zero_grad();

    job.sync.backward(job.sum_of({3}), 1);
    job.sgd.step();
    job.check_rows({1, 1, 1, -0.5, 1, 1});
  });
}

TEST_CASE("a gradient that is not finite on one owner skips the step on all") {
  on_ranks(2, [](const dist::Group& world) {
    OnesTable job(world, 6, {.skip_non_finite = true});

    // The loss is finite, and the slope of its root is not.
    const Tensor good = job.sum_of({0});
    job.sync.backward(good + sqrt(job.sum_of({1}) - 1), 1);
    job.sgd.step();

    job.check_rows({1, 1, 1, 1, 1, 1});
    CHECK(job.sync.skipped_steps().count == 1);
  });
}

TEST_CASE("a frozen sharded table keeps each rank's rows") {
  on_ranks(2, [](const dist::Group& world) {
    dist::ShardedTable table(world, 4, 1);
    table.weight.requires_grad_(false).fill_(world.rank());
    const dist::GradientSync sync(world, table.parameters());

    const auto [rows, ids] = table.fetch(ids_here({3, 2}));
    CHECK_FALSE(rows.requires_grad());
    CHECK_EQUAL(embedding(ids, rows), tensor({1, 0}).unsqueeze(1));
  });
}

TEST_CASE("a lookup in what is computed from fetched rows knows the padding") {
  on_ranks(2, [](const dist::Group& world) {
    for (const dist::Group& owners : {world, dist::Group(device())}) {
      const dist::ShardedTable table(owners, 6, 1, {.padding_id = 3});
      table.weight.detach().fill_(1);

      const auto [rows, ids] = table.fetch(ids_here({3, 4, 3, 1}).reshape({2, 2}));
      CHECK_EQUAL(embedding_bag(ids, rows * 2, {.mode = Pooling::sum}), full({2, 1}, 2));
    }
  });
}

TEST_CASE("rows that were fetched before a step cannot be trained after it") {
  on_ranks(2, [](const dist::Group& world) {
    OnesTable job(world);
    job.sync.backward(job.sum_of({1, 2}), 1);
    const Tensor too_early = job.sum_of({2});

    job.sgd.step();
    job.sgd.zero_grad();
    CHECK_ERROR(job.sync.backward(too_early, 1), "fetch after the optimizer's step");
  });
}

TEST_CASE("in any layout, rows are constants if fetched under NoGrad, and refused once they are stale") {
  on_ranks(2, [](const dist::Group& world) {
    for (const dist::Group& owners : {world, dist::Group(device())}) {
      INFO("owners: ", owners.size());
      OnesTable job(owners);

      const dist::Fetched early = [&] {
        const NoGrad no_grad;
        return job.table.fetch(ids_here({1, 2}));
      }();
      CHECK_FALSE(embedding(early.ids, early.rows).requires_grad());

      job.sync.backward(job.sum_of({1}), 1);
      job.sgd.step();
      CHECK_ERROR(embedding(early.ids, early.rows), "embedding: a ShardedTable has changed since");
    }
  });
}

TEST_CASE("a table's memory goes with it, whatever was fetched") {
  on_ranks(2, [](const dist::Group& world) {
    constexpr int64_t rows = 100'000;
    const int64_t before = memory_stats(device()).bytes_in_use;

    OnesTable(world, rows).sum_of({1, 2});
    CHECK(memory_stats(device()).bytes_in_use < before + rows);
  });
}

TEST_CASE("wrong uses of a sharded table are errors") {
  on_ranks(2, [](const dist::Group& world) {
    CHECK_ERROR(dist::ShardedTable(world, 4 + world.rank(), 2),
                "asks for 4 rows of 2, but rank 1 for 5 rows of 2");
    CHECK_ERROR(dist::ShardedTable(world, 4, 2, {.padding_id = 4}), "padding id 4 is out of range");
    CHECK_ERROR(dist::ShardedTable(world, -1, 2), "cannot have -1 rows");

    const dist::ShardedTable table(world, 6, 2, {.padding_id = 1});
    const dist::ShardedTable other(world, 8, 2);
    const auto [rows, ids] = table.fetch(ids_here({2}));

    CHECK_ERROR(table.fetch(ones({2}, here())), "are float32, not int64 or int32");
    CHECK_ERROR(embedding(ids, table.weight), "only some rows of the table");
    CHECK_ERROR(embedding(ids, rows, {.padding_id = 0}),
                "the padding id is 0, but the ShardedTable was made with 1");
    CHECK_ERROR(sum(embedding(ids, rows)).backward(), "give the ShardedTable's parameters to a GradientSync");
    CHECK_ERROR(optim::clip_grad_norm(table.parameters(), 1), "call clip_grad_norm on its GradientSync");
    CHECK_ERROR(optim::Custom<Normalized>(table.parameters()), "the rule needs all of 'weight'");
    CHECK_ERROR((world.rank() == 0 ? table : other).fetch({}), "[6, 2], but rank 1 names #");

    OnesTable job(world);
    job.sum_of({1}).backward();
    CHECK_ERROR(job.sgd.step(), "'weight' has not been reduced");
    CHECK_ERROR(job.sync.backward(job.sum_of({1}), 1), "holds a gradient from a plain backward");
    job.sgd.zero_grad();
    CHECK_ERROR(job.sync.backward(sum(job.table.weight), 1), "only this rank's rows");

    dist::GradientSync unequal(world,
                               (world.rank() == 0 ? table : other).parameters(world.rank() == 0 ? "a" : "b"));
    rows.zero_grad();
    CHECK_ERROR(unequal.backward({}, 0), "rank 0 trains 'a.weight', but rank 1 trains 'b.weight'");
  });
}

TEST_CASE("ranks that fill their rows from one seed get an error, unless the rows are constant") {
  on_ranks(3, [](const dist::Group& world) {
    const auto fetch_from_filled = [&](uint64_t seed, double deviation) {
      const dist::ShardedTable table(world, 100, 4, {.padding_id = 6});
      const Tensor rows = table.weight.detach();

      rows.copy_(Generator(seed, device()).normal(rows.shape()) * deviation + 1);
      if (world.rank() == 0) rows[2].fill_(0);
      return table.fetch(ids_here({1, 2}));
    };

    CHECK_ERROR(fetch_from_filled(7, 1), "ranks 0 and 1 of 'world' hold the same rows of the table [100, 4]");
    CHECK_NOTHROW(fetch_from_filled(7, 0));
    CHECK_NOTHROW(fetch_from_filled(7 + world.rank(), 1));
  });
}

TEST_CASE("a table must be sharded over all of its team") {
  on_ranks(3, [](const dist::Group& world) {
    const dist::Group pair = world.split(world.rank() < 2 ? "pair" : "alone");
    if (world.rank() == 2) return;

    const dist::ShardedTable table(pair, 4, 2);
    dist::GradientSync sync(pair, {});
    CHECK_ERROR(sync.share(world, table.parameters()),
                "sharded over 'pair', whose ranks are not those of 'world'");
  });
}

TEST_CASE("a rank that fetches once more than the others gets an error, and so do they") {
  on_ranks(2, [](const dist::Group& world) {
    OnesTable job(world);
    job.sync.backward(job.sum_of({0}), 1);

    const Tensor loss = job.sum_of({1});
    const std::string error =
        error_of([&] { world.rank() == 0 ? void(job.sum_of({2})) : job.sync.backward(loss, 1); });

    CHECK_MESSAGE(contains(error, "fetch"), error);
    CHECK_MESSAGE(contains(error, "GradientSync::backward"), error);
  });
}

TEST_CASE("a fetch reports an id that is out of range") {
  on_ranks(2, [](const dist::Group& world) {
    const dist::ShardedTable table(world, 6, 2);
    CHECK_ERROR((table.fetch(ids_here({1, 6})), synchronize(device())), "6");
  });
}

}  // namespace
}  // namespace tandem::test
