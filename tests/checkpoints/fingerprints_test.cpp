#include "runs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

struct Recipe {
  Tensor rows = arange(12);
  std::string heads = "4";
  double lr = 0.5;
  data::LoaderOptions loading = {.batch_size = 4};
  std::vector<std::string> may_change = {};
};

data::Dataset ranges_of(const Tensor& rows) {
  return data::from_ranges(rows.numel(), {{.dtype = DType::int64}},
                           [=](int64_t first, const data::Batch& batch) {
                             batch[0].copy_(rows.slice(0, first, first + batch.size()));
                           });
}

struct RecordedRun {
  RecordedRun(const RunFolder& run, const Recipe& recipe, const dist::Group& world = dist::Group())
      : sgd(model.parameters(), {.lr = recipe.lr}),
        schedule(sgd, optim::warmup(4)),
        loader(ranges_of(recipe.rows), recipe.loading),
        checkpoint(run.path(), world,
                   {.warn = [this](const std::string& text) { warnings += text; },
                    .may_change = recipe.may_change}) {
    model.bias.detach().fill_(0);
    model.weight.detach().fill_(0);

    checkpoint.track(world, {{"model", model}, {"sgd", sgd}, {"schedule", schedule}, {"data", loader}});
    if (world.rank() == world.size() - 1) checkpoint.record("heads", recipe.heads);
  }

  void step_and_save() {
    checkpoint.resume();
    model.bias.detach().fill_(model.bias.item() + 1);
    loader.next();
    schedule.step();
    checkpoint.step();
    checkpoint.save();
  }

  int64_t position() const { return loader.state_dict().at("position").item<int64_t>(); }

  nn::Linear model = nn::Linear(1, 1);
  optim::SGD sgd;
  optim::Schedule schedule;
  data::Loader loader;
  std::string warnings;
  dist::Checkpoint checkpoint;
};

}  // namespace

TEST_CASE("changed data and settings are refused by name on all ranks, and nothing is lost") {
  const RunFolder run;
  if (!is_a_rank()) RecordedRun(run, {}).step_and_save();

  on_ranks(2, [&](const dist::Group& world) {
    {
      RecordedRun edited(run, {.rows = 11 - arange(12), .heads = "2"}, world);
      CHECK_ERROR(edited.checkpoint.resume(),
                  "heads has changed from '4' to '2'\nworld/data has changed from '12 rows");
      CHECK_ERROR(edited.checkpoint.resume(), "may_change: heads,world/data");
      CHECK_ERROR(edited.checkpoint.save(), "call resume first");

      CHECK(edited.model.bias.item() == 0);
      CHECK(edited.position() == 0);
    }

    RecordedRun same(run, {}, world);
    CHECK(same.checkpoint.resume());
    CHECK(same.model.bias.item() == 1);
    CHECK(same.warnings.empty());
  });
}

TEST_CASE("only what may change is let through, and the next save records it") {
  const RunFolder run;
  CHECK_FALSE(dist::load_fingerprints(run.path()));
  RecordedRun(run, {}).step_and_save();

  CHECK_ERROR(
      RecordedRun(run, {.rows = arange(12) + 1, .heads = "2", .may_change = {"heads"}}).step_and_save(),
      "may_change: world/data");
  {
    RecordedRun allowed(run, {.rows = arange(12) + 1, .heads = "2", .may_change = {"heads", "world/data"}});
    allowed.step_and_save();

    CHECK(contains(allowed.warnings, "heads has changed from '4' to '2'"));
    CHECK(allowed.position() == 8);
  }

  CHECK(dist::load_fingerprints(run.path())->at("heads") == "2");
  CHECK(RecordedRun(run, {.rows = arange(12) + 1, .heads = "2"}).checkpoint.resume());
  CHECK_ERROR(RecordedRun(run, {}).checkpoint.resume(), "heads has changed from '2' to '4'");
}

TEST_CASE("a loader whose order may change, and does, starts its epoch again") {
  const RunFolder run;
  const auto position_after_resume = [&](const Recipe& recipe) {
    RecordedRun resumed(run, recipe);
    resumed.checkpoint.resume();
    return resumed.position();
  };
  RecordedRun(run, {}).step_and_save();

  CHECK(position_after_resume({.may_change = {"world/data", "seed", "shuffle", "memory_budget"}}) == 4);
  CHECK(position_after_resume({.loading = {.seed = 1}}) == 4);

  CHECK(position_after_resume({.rows = arange(3), .may_change = {"world/data"}}) == 0);
  CHECK(position_after_resume({.loading = {.seed = 1}, .may_change = {"seed"}}) == 0);
  CHECK(position_after_resume({.loading = {.shuffle = false}, .may_change = {"shuffle"}}) == 0);

  CHECK_ERROR(position_after_resume({.loading = {.memory_budget = 100}}), "may_change: memory_budget");
  CHECK(position_after_resume({.loading = {.memory_budget = 100}, .may_change = {"memory_budget"}}) == 0);
}

TEST_CASE("a learning rate is the saved one, unless it may change") {
  const RunFolder run;
  RecordedRun(run, {}).step_and_save();

  for (const bool may_change : {false, true}) {
    RecordedRun resumed(run, {.lr = 2, .may_change = {may_change ? "lr" : "momentum"}});
    resumed.checkpoint.resume();
    CHECK(resumed.sgd.lr() == (may_change ? 1 : 0.25));
  }
}

TEST_CASE("ranks may each have data of their own, and a change to any is seen") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    RecordedRun(run, {.rows = arange(12) + world.rank()}, world).step_and_save();
    RecordedRun(run, {.rows = arange(12) + world.rank()}, world).step_and_save();

    CHECK_ERROR(RecordedRun(run, {.rows = arange(12) + 2 * world.rank()}, world).step_and_save(),
                "world/data has changed");
  });
}

TEST_CASE("a fingerprint that could not be compared or stored is an error") {
  const RunFolder run;
  dist::Checkpoint checkpoint(run.path(), dist::Group());
  CHECK_ERROR(checkpoint.record("world/data", "x"), "has a dot, a slash");

  checkpoint.record("note", "\xff");
  CHECK_ERROR(checkpoint.resume(), "must be UTF-8");

  checkpoint.record("note", "fine");
  checkpoint.resume();
  CHECK_ERROR(checkpoint.record("late", "1"), "'late' comes after resume");
}
