#include <cmath>

#include "optim/rules.h"
#include "tables.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// The first `size` ranks of `world` make a smaller "world", and each other rank is alone.
dist::Group first_ranks(const dist::Group& world, int size) {
  return world.split(world.rank() < size ? "world" : "rank" + std::to_string(world.rank()));
}

/// Has the names and shapes of a TableModel.
struct DenseModel : nn::Module {
  nn::Embedding& table = add("table", nn::Embedding(11, 3));
  nn::Linear& layer = add("layer", nn::Linear(3, 2));
};

/// A team's model, which contains a table that it may share with other teams.
struct TeamModel : nn::Module {
  TeamModel(const dist::Group& team, const dist::Group& world, dist::ShardedTable& shared)
      : words(add("words", dist::ShardedTable(world, 11, 3))),
        own(add("own", dist::ShardedTable(team, 7, 2))) {
    nn::tie(words.weight, shared.weight);
  }

  dist::ShardedTable& words;
  dist::ShardedTable& own;
};

/// This rank's rows of a table in which each row is its id.
Tensor ids_of_rows(const dist::ShardedTable& table, const dist::Group& owners, int64_t rows) {
  return arange(rows).slice(0, owners.rank(), rows, owners.size()).unsqueeze(1).expand(table.weight.shape());
}

/// Keeps a model under a prefix, and knows nothing of sharded tables.
struct Prefixed : Stateful {
  explicit Prefixed(Stateful& inner) : inner(inner) {}

  StateDict state_dict() const override {
    const StateDict plain = inner.state_dict();
    StateDict state = {.metadata = plain.metadata};
    for (const auto& [name, tensor] : plain.tensors) {
      state.tensors["inner." + name] = tensor;
    }
    return state;
  }

  void load_state_dict(const StateDict& state) override {
    StateDict plain = {.metadata = state.metadata};
    for (const auto& [name, tensor] : state.tensors) {
      plain.tensors[name.substr(name.find('.') + 1)] = tensor;
    }
    inner.load_state_dict(plain);
  }

  Stateful& inner;
};

/// Stores its weight doubled.
struct Doubling : nn::Module {
  Tensor& weight = add_parameter("weight", ones({2}));

  StateDict state_dict() const override { return {.tensors = {{"weight", weight.detach() * 2}}}; }

  void load_state_dict(const StateDict& state) override {
    Module::load_state_dict({.tensors = {{"weight", state.at("weight") / 2}}});
  }
};

/// Derives something from what it has loaded.
struct Summing : nn::Module {
  Tensor& weight = add_parameter("weight", ones({2}));
  double total = 2;

  void load_state_dict(const StateDict& state) override {
    Module::load_state_dict(state);
    total = sum(weight).item();
  }
};

}  // namespace

TEST_SUITE("devices") {
  TEST_CASE("a table and its optimizer resume on any number of ranks, sharded or not on either side") {
    const RunFolder run;

    on_ranks(4, [&](const dist::Group& world) {
      const std::vector<dist::Group> groups = {world, first_ranks(world, 3), first_ranks(world, 2),
                                               first_ranks(world, 1)};
      const bool is_cpu = !world.device().is_cuda();
      TableRun unbroken((dist::Group(world.device())));
      unbroken.step();

      for (size_t from = 0; from < (is_cpu ? groups.size() : 1); ++from) {
        const std::string folder = run.path(std::to_string(from));

        if (groups[from].name() == "world") {
          TableRun saved(groups[from]);
          saved.step();
          save_run(saved, groups[from], folder);
        }

        for (const dist::Group& group : groups) {
          world.barrier();
          if (group.name() != "world") continue;

          TableRun resumed(group, 11, 3, 2);
          resume_run(resumed, group, folder);
          resumed.check_is_part_of(unbroken);

          TableRun further((dist::Group(world.device())));
          further.step(2);
          resumed.step();
          resumed.check_is_part_of(further);
        }

        world.barrier();
        TableRun replica(dist::Group(world.device()), 11, 3, 2);
        resume_run(replica, world, folder);
        replica.check_is_part_of(unbroken);
      }
    });
  }
}

TEST_CASE("tables of few, narrow, wide and many rows are resharded") {
  const RunFolder run;

  on_ranks(4, [&](const dist::Group& world) {
    const dist::Group three = first_ranks(world, 3);

    for (const auto& [rows, width] : {std::pair(1, 5), {2, 1}, {13, 300}, {90'001, 13}}) {
      const std::string folder = run.path(std::to_string(rows));
      TableRun saved(world, rows, width), whole(dist::Group(), rows, width);
      saved.step();
      whole.step();
      save_run(saved, world, folder);

      if (three.size() == 3) {
        TableRun resumed(three, rows, width, 2);
        resume_run(resumed, three, folder);
        resumed.check_is_part_of(whole);
      } else {
        check_is_part_of(dist::load_checkpoint(folder, "world/adam"), whole.adam.state_dict());
      }
    }
  });
}

TEST_CASE("a table's state and a sharded optimizer's slices load into each other") {
  const RunFolder run;

  on_ranks(3, [&](const dist::Group& world) {
    TableRun sharded(world), whole((dist::Group()));
    sharded.step();
    whole.step();
    save_run(sharded, world, run.path());

    {
      DenseModel model;
      dist::GradientSync sync(world, model.parameters(), {.shard_optimizer = true});
      optim::Adam adam(model.parameters());

      dist::Checkpoint checkpoint(run.path(), world, {.keep = 1});
      checkpoint.track(world, {{"model", model}, {"adam", adam}});
      checkpoint.resume();

      // The moments wait in their files until this step.
      sync.backward(sum(model.table.weight * 0), 1);
      adam.step();
      CHECK(adam.state_dict().slices.contains("table.weight.exp_avg"));
      checkpoint.save();
    }

    whole.adam.zero_grad();
    sum(whole.model.table.weight * 0).backward();
    whole.adam.step();

    TableRun resumed(world, 11, 3, 3);
    resume_run(resumed, world, run.path());
    resumed.check_is_part_of(whole);
  });
}

TEST_CASE("a table that teams share is stored once, and resumes on other teams") {
  const RunFolder run;

  on_ranks(4, [&](const dist::Group& world) {
    for (const int first_team : {1, 2, 3}) {
      const dist::Group team = world.split(world.rank() < first_team ? "left" : "right");
      dist::ShardedTable words(world, 11, 3);
      TeamModel model(team, world, words);

      dist::Checkpoint checkpoint(run.path(), world);
      checkpoint.track(team, {{"model", model}});
      if (first_team == 1) {
        CHECK_ERROR(checkpoint.save(),
                    "'words.weight' of left/model lacks the rows 1, 5, ... of 11, since only rank 0");
      }

      checkpoint.track(world, {{"words", words}});
      if (!checkpoint.resume()) {
        words.weight.detach().copy_(ids_of_rows(words, world, 11));
        model.own.weight.detach().copy_(ids_of_rows(model.own, team, 7));
      }
      CHECK_EQUAL(words.weight, ids_of_rows(words, world, 11));
      CHECK_EQUAL(model.own.weight, ids_of_rows(model.own, team, 7));
      checkpoint.save();
    }
  });

  CHECK(!load(run.path("step-000000000/right/model.safetensors")).tensors.contains("words.weight"));
  CHECK_EQUAL(dist::load_checkpoint(run.path(), "right/model").at("words.weight"),
              arange(11).unsqueeze(1).expand({11, 3}));
}

TEST_CASE("a state dict names its rows, and loads only those or the whole table") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    TableRun sharded(world), other(world, 11, 3, 2), whole((dist::Group()));
    sharded.step();
    whole.step();

    const StateDict::Rows own = {11, world.rank(), 2};
    CHECK(sharded.model.state_dict().rows == std::map<std::string, StateDict::Rows>{{"table.weight", own}});
    CHECK(sharded.adam.state_dict().rows.at("table.weight.exp_avg_sq") == own);
    CHECK(sharded.adam.state_dict().rows.size() == 2);

    for (const TableRun* source : {&sharded, &whole}) {
      other.model.load_state_dict(source->model.state_dict());
      other.adam.load_state_dict(source->adam.state_dict());
      other.check_is_part_of(whole);
      other.step();
    }

    StateDict state = sharded.model.state_dict();
    CHECK_ERROR(whole.model.load_state_dict(state), ", ... of 11, but should be the whole table");
    CHECK_ERROR(whole.adam.load_state_dict(sharded.adam.state_dict()), "'table.weight.exp_avg' is the rows");
    CHECK_ERROR(save(state, run.path()), "call dist::save(group, state, path)");
    CHECK_ERROR(save({.tensors = {{"w", sharded.model.table.weight}}}, run.path()), "'w' is only the rows");

    state.rows["table.weight"] = {11, 2, 3};
    CHECK_ERROR(other.model.load_state_dict(state),
                "'table.weight' is the rows 2, 5, ... of 11, but should be the whole table or the rows");

    state.rows.clear();
    state.tensors["table.weight"] = state.at("table.weight").clone();
    CHECK_ERROR(other.model.load_state_dict(state), "but should be float32 [11, 3]");
  });
}

TEST_CASE("a user's optimizer resumes its state for each row") {
  const RunFolder run;

  const auto resume_and_step = [&](const dist::Group& owners, const std::string& folder) {
    TableRun table(owners);
    optim::Custom<RowScaled> rowwise(table.model.table.parameters());

    dist::Checkpoint checkpoint(folder, owners);
    checkpoint.track(owners, {{"rowwise", rowwise}});
    checkpoint.resume();

    table.model.table.weight.backward(table.model.table.weight.detach());
    rowwise.step();
    checkpoint.save();
  };

  for (const int ranks : {2, 3}) {
    on_ranks(ranks, [&](const dist::Group& world) { resume_and_step(world, run.path("sharded")); });
    if (!is_a_rank()) resume_and_step(dist::Group(), run.path("whole"));
  }
  check_is_part_of(dist::load_checkpoint(run.path("sharded"), "world/rowwise"),
                   dist::load_checkpoint(run.path("whole"), "world/rowwise"));
}

TEST_CASE("classes of a user's own get values, and are rolled back") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    TableRun table(world), whole((dist::Group()));
    Prefixed model(table.model), adam(table.adam);
    Doubling doubling;
    Summing summing;
    Box extra;

    const auto checkpoint_of_all = [&] {
      dist::Checkpoint checkpoint(run.path(), world);
      checkpoint.track(world,
                       {{"summing", summing}, {"model", model}, {"adam", adam}, {"doubling", doubling}});
      return checkpoint;
    };
    const auto advance = [&](double weight) {
      table.step();
      doubling.weight.detach().fill_(weight);
      summing.weight.detach().fill_(weight);
    };

    advance(3);
    checkpoint_of_all().save();
    advance(5);
    {
      dist::Checkpoint checkpoint = checkpoint_of_all();
      if (world.rank() == 1) checkpoint.track(world, {{"extra", extra}});
      CHECK_ERROR(checkpoint.resume(), "world/extra is tracked");
    }

    TableRun further((dist::Group()));
    further.step(2);
    table.check_is_part_of(further);
    CHECK_EQUAL(doubling.weight, full({2}, 5));
    CHECK_EQUAL(summing.weight, full({2}, 5));

    checkpoint_of_all().resume();
    whole.step();
    table.check_is_part_of(whole);
    CHECK_EQUAL(doubling.weight, full({2}, 3));
    CHECK(summing.total == 6);
  });
}

TEST_CASE("a shard that is damaged, of another table or diverged changes nothing") {
  const RunFolder run;

  on_ranks(3, [&](const dist::Group& world) {
    // Large enough to be written without a copy, and to be verified in parts.
    const int64_t rows = 1000, width = 800;
    TableRun table(world, rows, width), whole(dist::Group(), rows, width);
    std::string warning;
    {
      dist::Checkpoint checkpoint(run.path(), world,
                                  {.every = 1, .warn = [&](const std::string& text) { warning = text; }});
      table.track_in(checkpoint, world);

      for (int step = 0; step < 2; ++step) {
        table.step();
        checkpoint.step();
      }

      if (world.rank() == 2) table.model.table.weight.detach()[5].fill_(NAN);
      CHECK_ERROR(checkpoint.save(), "'table.weight' of world/model from row 2 holds NaN");

      if (world.rank() == 0) {
        const std::string name = "step-000000002/world/adam.2-of-3.safetensors";
        std::string bytes = read_file(run.path(name));
        bytes[bytes.size() / 2] ^= 1;
        run.write(name, bytes);
      }

      checkpoint.resume();
      CHECK(checkpoint.steps() == 1);
      CHECK(contains(warning, "adam.2-of-3.safetensors is damaged") == (world.rank() == 0));
    }
    whole.step();
    table.check_is_part_of(whole);

    TableRun longer(world, rows + 1, width, 2);
    const int64_t before = dist::checksum(longer.model.parameters());

    CHECK_ERROR(resume_run(longer, world, run.path()),
                "'table.weight' is float32 [1000, 800], but should be float32 [1001, 800]");
    CHECK(dist::checksum(longer.model.parameters()) == before);
    CHECK(longer.adam.state_dict().rows.empty());
  });
}

TEST_CASE("rows that make no table are refused on all ranks") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    Box box({.tensors = {{"w", ones({2, 3})}}, .rows = {{"w", {4, world.rank(), 2}}}});
    dist::Checkpoint checkpoint(run.path(), world);
    checkpoint.track(world, {{"box", box}});

    if (world.rank() == 1) box.state.rows["w"].whole = 7;
    CHECK_ERROR(checkpoint.save(),
                "rank 1: 'w' of world/box is [2, 3], which cannot be the rows 1, 3, ... of 7");

    box.state.rows["w"] = {4, 0, 2};
    CHECK_ERROR(checkpoint.save(), "lacks the rows 1, 3, ... of 4");

    if (world.rank() == 1) box.state = {.tensors = {{"w", ones({4, 3})}}};
    CHECK_ERROR(checkpoint.save(),
                "is float32 [4, 3] (sharded over 2 ranks) on rank 0, but float32 [4, 3] on rank 1");
  });
}
