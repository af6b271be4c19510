// What is saved is what was meant, and what is loaded is what was saved.

#include <filesystem>
#include <fstream>

#include <unistd.h>

#include <tandem/core/internal/parts.h>
#include <tandem/distributed/checkpoint/background_save.h>

#include "runs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Keeps a copy of whatever it is given as its weight.
struct Remembering : nn::Module {
  Tensor& weight = add_parameter("weight", ones({2}));
  Tensor remembered;

  void load_state_dict(const StateDict& state) override {
    if (state.tensors.contains("weight")) remembered = state.at("weight").clone();
    Module::load_state_dict(state);
  }
};

struct ManyParameters : nn::Module {
  explicit ManyParameters(int count) {
    for (int i = 0; i < count; ++i) {
      add_parameter("p" + std::to_string(i), full({2}, i));
    }
  }
};

}  // namespace

TEST_CASE("a stray write into a file that is being saved fails the save") {
  const ScratchFolder folder;
  auto values = std::make_shared<const detail::InputFile>(folder.write("values", "12345678"));

  // This tensor is read once the header has been written.
  const auto scribble_and_open = [&] {
    for (const auto& entry : std::filesystem::directory_iterator(folder.path("partial"))) {
      std::fstream(entry.path()) << "step 7";
    }
    return values;
  };
  const detail::StoredType bytes = {detail::StoredType::Kind::unsigned_integer, 1};

  detail::Snapshot snapshot;
  snapshot.copied.files["a"].tensors["w"] = detail::stand_in_for({{8}, bytes, {{scribble_and_open, 0, 8}}});

  const detail::BackgroundSave save(std::move(snapshot), folder.path("partial"), 0, nullptr, 1);
  CHECK(contains(save.wait_for_files(), "partial/a does not hold what was written to it"));
}

TEST_CASE("a file that matches its checksum but cannot be parsed is damage") {
  const RunFolder run;
  Box box({.tensors = {{"w", ones({3})}}});

  on_ranks(2, [&](const dist::Group& world) {
    std::string warnings;
    dist::Checkpoint checkpoint(run.path(), world,
                                {.every = 0, .warn = [&](const std::string& text) { warnings += text; }});
    checkpoint.track(world, {{"box", box}});
    checkpoint.save();
    checkpoint.step();
    checkpoint.save();

    if (world.rank() == 0) {
      const std::string newest = run.path("step-000000001"), file = "world/box.safetensors";
      std::ofstream(newest + "/" + file, std::ios::app) << "step 7/1000\n";

      detail::Manifest manifest = detail::read_manifest(newest);
      manifest.files[file] = detail::measure_file(newest + "/" + file);
      detail::write_manifest(newest, manifest);
    }
    world.barrier();

    CHECK(checkpoint.resume());
    CHECK(checkpoint.steps() == 0);
    CHECK(contains(warnings, "box.safetensors as safetensors") == (world.rank() == 0));
    CHECK(run.listing() == "lock step-000000000 step-000000001.damaged");
  });
}

TEST_CASE("no file takes the place of a standard descriptor that the program has closed") {
  on_ranks(1, [&](const dist::Group& world) {
    const ScratchFolder folder;

    const auto takes_printing = [](const auto& open_file) {
      const int errors = dup(STDERR_FILENO);
      close(STDERR_FILENO);

      [[maybe_unused]] const auto file = open_file();
      const bool is_taken = write(STDERR_FILENO, "x", 1) > 0;

      dup2(errors, STDERR_FILENO);
      close(errors);
      return is_taken;
    };
    CHECK_FALSE(takes_printing([&] { return std::make_shared<detail::AtomicFile>(folder.path("a")); }));
    CHECK_FALSE(takes_printing([&] { return std::make_shared<SummaryWriter>(folder.path("log")); }));
    CHECK_FALSE(
        takes_printing([&] { return std::make_shared<dist::Checkpoint>(folder.path("run"), world); }));
  });
}

TEST_CASE("a module that overrides load_state_dict may read what it passes on") {
  const RunFolder run;
  Remembering module;

  dist::Checkpoint checkpoint(run.path(), dist::Group());
  checkpoint.track(dist::Group(), {{"module", module}});
  checkpoint.save();
  checkpoint.resume();
  CHECK_EQUAL(module.remembered, ones({2}));

  save({.tensors = {{"weight", full({2}, 3)}}}, run.path("weights"));
  dist::load(module, run.path("weights"));
  CHECK_EQUAL(module.remembered, full({2}, 3));
}

TEST_CASE("10,000 parameters and their Adam are saved sharded, and resumed whole" *
          doctest::test_suite("long-lists")) {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    ManyParameters model(10'000);
    dist::GradientSync sync(world, model.parameters(), {.shard_optimizer = true});
    optim::Adam adam(model.parameters(), {.lr = 0.5});

    std::vector<Tensor> all;
    for (const NamedTensor& parameter : model.parameters()) {
      all.push_back(parameter.tensor);
    }
    sync.backward(sum(cat(all, 0)), 1);
    adam.step();

    dist::Checkpoint checkpoint(run.path(), world);
    checkpoint.track(world, {{"model", model}, {"adam", adam}});
    checkpoint.save();
  });

  ManyParameters model(10'000);
  optim::Adam adam(model.parameters());
  dist::Checkpoint checkpoint(run.path(), dist::Group());
  checkpoint.track(dist::Group(), {{"model", model}, {"adam", adam}});

  REQUIRE(checkpoint.resume());
  CHECK_EQUAL(model.state_dict().at("p9999"), full({2}, 9998.5));
  CHECK_CLOSE(adam.state_dict().at("p9999.exp_avg"), full({2}, 0.1), 1e-6);
}
