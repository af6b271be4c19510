#include <filesystem>

#include "runs.h"

using namespace tandem;
using namespace tandem::test;

// tests/fixtures/checkpoint_v1 was written by `Everything` on two ranks, and checkpoint_v2 by `Tables` on
// three. Never write them again: they stand for the checkpoints that users have.
namespace {

/// One of each thing that the format and the library's objects store.
struct Everything {
  Everything(const dist::Group& world, const std::string& folder)
      : adam(model.parameters(), {.lr = 0.5}),
        sgd(model.parameters(), {.lr = 0.25, .momentum = 0.5}),
        schedule(adam, optim::warmup(4)),
        loader(data::from_tensors({arange(10)}), {.batch_size = 4, .seed = 3}),
        checkpoint(folder, world) {
    checkpoint.track(world, {{"model", model},
                             {"adam", adam},
                             {"sgd", sgd},
                             {"schedule", schedule},
                             {"data", loader},
                             {"sharded", sharded}});
    if (world.rank() == world.size() - 1) checkpoint.track(dist::Group().split("team"), {{"types", types}});
  }

  Network model;
  optim::Adam adam;
  optim::SGD sgd;
  optim::Schedule schedule;
  data::Loader loader;
  Box sharded, types;
  dist::Checkpoint checkpoint;
};

constexpr DType dtypes[] = {DType::float32, DType::bfloat16, DType::int64,
                            DType::int32,   DType::uint8,    DType::boolean};

void take_a_step_and_save(const dist::Group& world, Everything& all) {
  for (const auto& [name, parameter] : all.model.parameters()) {
    sum(parameter * 2).backward();
  }
  all.adam.step();
  all.sgd.step();
  all.schedule.step();
  all.loader.next();

  for (const auto& [name, parameter] : all.model.parameters()) {
    parameter.detach().copy_(arange(parameter.numel()).reshape(parameter.shape()));
  }
  all.model.seen.fill_(1 + 2 * world.rank());
  manual_seed(40 + world.rank());

  all.sharded.state = {.tensors = {{"moment", arange(3).to(DType::float32) + 3 * world.rank()}},
                       .slices = {{"moment", {{3, 2}, 3L * world.rank()}}}};
  all.types.state = {.tensors = {{"empty", zeros({0, 2})}}, .metadata = {{"note", "größe"}}};
  for (const DType dtype : dtypes) {
    all.types.state.tensors[to_string(dtype)] = arange(2).to(dtype);
  }

  all.checkpoint.step();
  all.checkpoint.save();
}

void check_loads(const dist::Group& world, const std::string& folder) {
  Everything all(world, folder);
  REQUIRE(all.checkpoint.resume());
  CHECK(all.checkpoint.steps() == 1);

  CHECK_EQUAL(all.model.second.weight, arange(16).reshape({4, 4}));
  CHECK_EQUAL(all.model.seen, full({4}, world.size() == 2 ? 1 + 2 * world.rank() : 2));
  CHECK_EQUAL(rand({2}), Generator(40 + world.rank()).uniform({2}));
  CHECK_EQUAL(all.sharded.state.at("moment"), arange(6).reshape({3, 2}));

  CHECK_CLOSE(all.adam.state_dict().at("first.bias.exp_avg"), full({4}, 0.2), 1e-6);
  CHECK_EQUAL(all.sgd.state_dict().at("first.bias.momentum_buffer"), full({4}, 2));
  CHECK(all.adam.lr() == 0.25);
  all.schedule.step();
  CHECK(all.adam.lr() == 0.375);

  // The order of the samples is part of the promise.
  CHECK_EQUAL(all.loader.next()[0], tensor({5, 3, 7, 1}));

  if (world.rank() != world.size() - 1) return;
  CHECK(all.types.state.metadata.at("note") == "größe");
  CHECK(all.types.state.at("empty").shape() == Shape{0, 2});

  for (const DType dtype : dtypes) {
    CHECK(all.types.state.at(to_string(dtype)).dtype() == dtype);
    CHECK_EQUAL(all.types.state.at(to_string(dtype)), arange(2));
  }
}

/// What version 2 adds: a sharded table, its optimizer state, and another name that only one rank has for it.
struct Tables {
  Tables(const dist::Group& world, const std::string& folder)
      : words(world, 5, 2), sgd(words.parameters(), {.momentum = 0.5}), checkpoint(folder, world) {
    checkpoint.track(world, {{"words", words}, {"sgd", sgd}});

    team.state.tensors["shared"] = words.weight.detach();
    if (world.rank() == 0) checkpoint.track(world, {{"team", team}});
  }

  dist::ShardedTable words;
  optim::SGD sgd;
  Box team;
  dist::Checkpoint checkpoint;
};

Tensor own_rows_of_ten(const dist::Group& world) {
  return arange(10).to(DType::float32).reshape({5, 2}).slice(0, world.rank(), 5, world.size());
}

void check_tables_load(const dist::Group& world, const std::string& folder) {
  Tables tables(world, folder);
  REQUIRE(tables.checkpoint.resume());

  CHECK_EQUAL(tables.words.weight, own_rows_of_ten(world));
  CHECK_EQUAL(tables.team.state.at("shared"), own_rows_of_ten(world));
  CHECK_EQUAL(tables.sgd.state_dict().at("weight.momentum_buffer"), own_rows_of_ten(world) * 2);
}

}  // namespace

TEST_CASE("a version 1 checkpoint loads, on the ranks that wrote it and on one") {
  const RunFolder run;
  if (!is_a_rank()) {
    std::filesystem::copy(fixture("checkpoint_v1"), run.path(), std::filesystem::copy_options::recursive);
  }

  on_ranks(2, [&](const dist::Group& world) { check_loads(world, run.path()); });
  check_loads(dist::Group(), run.path());
}

TEST_CASE("what is written today loads the same, and has version 1's files") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    Everything all(world, run.path());
    take_a_step_and_save(world, all);
  });
  check_loads(dist::Group(), run.path());

  CHECK(contains(read_file(run.path("step-000000001/manifest.json")), "\"version\": 1"));
  CHECK(run.listing("step-000000001") == "default manifest.json team world");
  CHECK(run.listing("step-000000001/world") ==
        "adam.safetensors data.safetensors model.ranks.safetensors model.safetensors schedule.safetensors "
        "sgd.safetensors sharded.1-of-2.safetensors sharded.2-of-2.safetensors");
}

TEST_CASE("a version 2 checkpoint loads, on other ranks and on one") {
  const RunFolder run;
  if (!is_a_rank()) {
    std::filesystem::copy(fixture("checkpoint_v2"), run.path(), std::filesystem::copy_options::recursive);
  }

  on_ranks(2, [&](const dist::Group& world) { check_tables_load(world, run.path()); });
  check_tables_load(dist::Group(), run.path());
}

TEST_CASE("a sharded table is written in version 2's files") {
  const RunFolder run;

  on_ranks(3, [&](const dist::Group& world) {
    Tables tables(world, run.path());
    tables.words.weight.backward(own_rows_of_ten(world) * 2);
    tables.sgd.step();
    tables.words.weight.detach().copy_(own_rows_of_ten(world));
    tables.checkpoint.save();
  });
  check_tables_load(dist::Group(), run.path());

  CHECK(contains(read_file(run.path("step-000000000/manifest.json")), "\"version\": 2"));
  CHECK(run.listing("step-000000000/world") ==
        "sgd.1-of-3.safetensors sgd.2-of-3.safetensors sgd.3-of-3.safetensors "
        "words.1-of-3.safetensors words.2-of-3.safetensors words.3-of-3.safetensors");
  CHECK_EQUAL(load(run.path("step-000000000/world/words.2-of-3.safetensors")).at("weight"),
              tensor({2, 3, 8, 9}).reshape({2, 2}));
}
