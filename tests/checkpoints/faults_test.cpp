#include <cmath>
#include <csignal>
#include <filesystem>
#include <thread>

#include "runs.h"

using namespace tandem;
using namespace tandem::test;

namespace fs = std::filesystem;

namespace {

/// A run whose whole state is its step's number, many times over.
struct Counter {
  Counter(const RunFolder& run, dist::CheckpointOptions options = {.every = 1},
          const dist::Group& world = dist::Group())
      : checkpoint(run.path(), world, with_warnings(std::move(options))) {
    checkpoint.track(world, {{"rank" + std::to_string(world.rank()), box}});
  }

  dist::CheckpointOptions with_warnings(dist::CheckpointOptions options) {
    options.warn = [this](const std::string& warning) { warnings += warning; };
    return options;
  }

  dist::Checkpoint::Step step() {
    box.state.at("w").fill_(checkpoint.steps() + 1);
    return checkpoint.step();
  }

  void count_to(int64_t steps) {
    while (checkpoint.steps() < steps) {
      step();
    }
  }

  int64_t resume() {
    checkpoint.resume();
    CHECK_EQUAL(box.state.at("w"), full({4096}, checkpoint.steps()));
    return checkpoint.steps();
  }

  std::string warnings;
  Box box = Box({.tensors = {{"w", zeros({4096})}}});
  dist::Checkpoint checkpoint;
};

void replace_in(const RunFolder& run, const std::string& name, const std::string& old,
                const std::string& with) {
  std::string bytes = read_file(run.path(name));
  REQUIRE(contains(bytes, old));
  run.write(name, bytes.replace(bytes.rfind(old), old.size(), with));
}

const std::string third = "step-000000003";
const std::string weights = third + "/world/rank0.safetensors";
const std::string manifest = third + "/manifest.json";

}  // namespace

TEST_CASE("the newest checkpoints are kept, a step's second save replaces its first, and other files stay") {
  const RunFolder run;
  Counter counter(run, {.every = 2, .keep = 2});
  run.write("step-by-step.txt", "notes");

  counter.count_to(8);
  counter.box.state.metadata["saved"] = "again";
  counter.checkpoint.save();

  CHECK(run.listing() == "lock step-000000006 step-000000008 step-by-step.txt");
  CHECK(dist::load_checkpoint(run.path(), "world/rank0").metadata.at("saved") == "again");
}

TEST_CASE("a checkpoint holds the state of its step, and is committed without another call") {
  const RunFolder run;
  Counter counter(run);
  counter.step();
  counter.box.state.at("w").fill_(-1);

  while (!fs::exists(run.path("step-000000001"))) {
    std::this_thread::yield();
  }
  CHECK_EQUAL(dist::load_checkpoint(run.path(), "world/rank0").at("w"), ones({4096}));
}

TEST_CASE("a damaged checkpoint is named and kept, and the one before it is used") {
  const RunFolder run;
  Counter(run).count_to(3);
  std::string expected;

  SUBCASE("a changed value") {
    replace_in(run, weights, "@@", "@A");
    expected = weights + " is damaged: it does not match its checksum";
  }
  SUBCASE("a truncated file") {
    fs::resize_file(run.path(weights), 100);
    expected = weights + " is damaged: it has 100 bytes";
  }
  SUBCASE("a missing file") {
    fs::remove(run.path(weights));
    expected = weights + ": No such file";
  }
  SUBCASE("a changed manifest") {
    replace_in(run, manifest, "\"step\": 3", "\"step\": 7");
    expected = manifest + " is damaged: it does not match its checksum";
  }
  SUBCASE("an empty manifest") {
    run.write(manifest, "");
    expected = manifest + " is damaged: it is not a JSON object";
  }
  SUBCASE("a missing manifest") {
    fs::remove(run.path(manifest));
    expected = manifest + ": No such file";
  }

  Counter counter(run, {.every = 1, .keep = 1});
  CHECK(counter.resume() == 2);
  CHECK_MESSAGE(contains(counter.warnings, expected), counter.warnings);

  counter.count_to(5);
  counter.checkpoint.save();
  CHECK(run.listing() == "lock step-000000003.damaged step-000000005");
}

TEST_CASE("no change to a manifest's byte goes unnoticed") {
  const RunFolder run;
  Counter(run, {.every = 3}).count_to(3);
  const std::string good = read_file(run.path(manifest));

  int unnoticed = 0;
  for (size_t at = 0; at < good.size(); ++at) {
    std::string bad = good;
    bad[at] ^= 2;
    run.write(manifest, bad);
    unnoticed += !contains(error_of([&] { dist::load_checkpoint(run.path(), "world/rank0"); }), third);
  }
  CHECK(unnoticed == 0);
}

TEST_CASE("when no checkpoint is usable the run stops, and nothing is changed") {
  const RunFolder run;
  Counter(run, {.every = 1, .keep = 2}).count_to(3);
  fs::remove(run.path("step-000000002/manifest.json"));
  fs::resize_file(run.path(weights), 0);

  Counter counter(run);
  CHECK_ERROR(counter.resume(), "no checkpoint in " + run.path() + " is usable");
  CHECK_ERROR(counter.resume(), "step-000000002/manifest.json");
  CHECK_ERROR(counter.step(), "call resume first");
  CHECK(run.listing() == "lock step-000000002 step-000000003");

  fs::remove_all(run.path("step-000000002"));
  fs::rename(run.path(third), run.path(third + ".damaged"));
  CHECK_ERROR(counter.resume(), "holds only checkpoints that were found damaged");
}

TEST_CASE("a newer format is refused, and not passed over") {
  const RunFolder run;
  Counter(run).count_to(3);
  replace_in(run, manifest, "\"version\": 1", "\"version\": 3");

  CHECK_ERROR(Counter(run).resume(), third + " has format version 3");
  CHECK(run.listing() == "lock step-000000001 step-000000002 step-000000003");
}

TEST_CASE("damage in one rank's file takes all ranks back together") {
  const RunFolder run;

  on_ranks(3, [&](const dist::Group& world) {
    Counter(run, {.every = 1}, world).count_to(3);
    if (world.rank() == 0) fs::resize_file(run.path(third + "/world/rank2.safetensors"), 9);

    Counter counter(run, {.every = 1}, world);
    CHECK(counter.resume() == 2);
    CHECK(contains(counter.warnings, "rank2.safetensors is damaged") == (world.rank() == 0));
  });
}

TEST_CASE("a second job is turned away from a folder in use") {
  const RunFolder run;
  std::optional<Counter> first;
  if (!is_a_rank()) first.emplace(run).count_to(2);

  on_ranks(2, [&](const dist::Group& world) {
    CHECK_ERROR(dist::Checkpoint(run.path(), world), "is in use by another job: process ");
  });

  first.reset();
  CHECK(Counter(run).resume() == 2);
}

TEST_CASE("a full disk on one rank is an error on all, loses nothing, and training can go on") {
  const RunFolder run;

  on_ranks(2, [&](const dist::Group& world) {
    Counter counter(run, {.every = 2, .keep = 1}, world);
    counter.step();
    counter.checkpoint.save();

    if (world.rank() == 1) limit_files_to(1000);
    CHECK_ERROR(counter.count_to(4), "step 2 was not saved");
    CHECK_ERROR(counter.checkpoint.save(), "rank 1: cannot write");
    CHECK(run.listing() == "lock step-000000001");

    limit_files_to(RLIM_INFINITY);
    CHECK(counter.resume() == 1);
    counter.count_to(2);
  });
  CHECK(run.listing() == "lock step-000000002");
}

TEST_CASE("a rank that dies in the middle of its file leaves all ranks at the step before") {
  const RunFolder run;

  const Outcome killed = outcome_on_ranks(3, [&](const dist::Group& world) {
    Counter counter(run, {.every = 0, .keep = 1}, world);

    for (int step = 1; step <= 2; ++step) {
      if (step == 2 && world.rank() == 2) limit_files_to(1000, SIG_DFL);
      counter.step();
      counter.checkpoint.save();
    }
  });
  if (!is_a_rank()) {
    CHECK(killed.status == 128 + SIGXFSZ);
    CHECK(contains(run.listing(), "step-000000002.partial-"));
  }

  on_ranks(3, [&](const dist::Group& world) { CHECK(Counter(run, {}, world).resume() == 1); });
  CHECK(run.listing() == "lock step-000000001");
}

TEST_CASE("a kill while a step's checkpoint is being replaced leaves the first one") {
  const RunFolder run;
  Counter(run, {.every = 3}).count_to(3);
  fs::rename(run.path(third), run.path(third + ".old"));

  Counter counter(run);
  CHECK(counter.resume() == 3);
  counter.checkpoint.save();
  CHECK(run.listing() == "lock step-000000003");
}

TEST_CASE("a run that has diverged does not push out its good checkpoints") {
  const RunFolder run;
  Counter counter(run, {.every = 1, .keep = 1});
  counter.step();

  counter.box.state.at("w")[77].fill_(NAN);
  CHECK_ERROR(counter.checkpoint.save(), "'w' of world/rank0 holds NaN");
  CHECK(counter.resume() == 1);
}

TEST_CASE("a save that fails after the last call is a warning") {
  const RunFolder run;
  std::string warning;
  Box box({.tensors = {{"w", full({1}, NAN)}}});
  {
    dist::Checkpoint checkpoint(run.path(), dist::Group(),
                                {.every = 1, .warn = [&](const std::string& text) { warning = text; }});
    checkpoint.track(dist::Group(), {{"box", box}});
    checkpoint.step();
  }
  CHECK(contains(warning, "step 1 was not saved"));
}

TEST_CASE("a signal to any rank saves and stops all at the next step") {
  const RunFolder run;

  on_ranks(3, [&](const dist::Group& world) {
    std::signal(SIGTERM, SIG_DFL);

    for (const int signal : {SIGTERM, SIGINT}) {
      Counter counter(run, {.every = 100, .handle_signals = true}, world);
      const int64_t first = counter.resume();
      CHECK(!counter.step().stop_requested);

      if (world.rank() == (signal == SIGTERM ? 2 : 0)) std::raise(signal);
      if (world.rank() == 2 && signal == SIGTERM) std::raise(signal);

      CHECK(counter.step().stop_requested);
      CHECK_EQUAL(dist::load_checkpoint(run.path(), "world/rank1").at("w"), full({4096}, first + 2));
    }
    CHECK((std::signal(SIGTERM, SIG_DFL) == SIG_DFL));
  });
}

TEST_CASE("a second Ctrl-C ends the process at once, as the first does unless the program opts in") {
  const RunFolder run;

  for (const bool opts_in : {true, false}) {
    const Outcome outcome = outcome_on_ranks(1, [&](const dist::Group& world) {
      std::signal(SIGINT, SIG_DFL);
      const Counter counter(run, {.handle_signals = opts_in}, world);

      std::raise(SIGINT);
      std::fputs("survived the first\n", stderr);
      std::this_thread::sleep_for(std::chrono::milliseconds(60));
      std::raise(SIGINT);
    });

    CHECK(outcome.status == 128 + SIGINT);
    CHECK(contains(outcome.output, "survived the first") == opts_in);
  }
}
