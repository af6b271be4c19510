#include <filesystem>
#include <fstream>

#include <malloc.h>
#include <unistd.h>

#include "runs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

struct Usage {
  int64_t open_files, tensor_bytes, heap_bytes, resident_bytes;
};

Usage present_usage() {
  int64_t pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;

  return {.open_files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}),
          .tensor_bytes = memory_stats(Device::cpu()).bytes_reserved,
          .heap_bytes = static_cast<int64_t>(mallinfo2().uordblks),
          .resident_bytes = resident_pages * getpagesize()};
}

void check_stays_flat(const dist::Group& world, const std::string& folder) {
  Training training(world);
  dist::Checkpoint checkpoint(folder, world, {.every = 1000, .handle_signals = true});
  training.track_in(checkpoint);

  const auto usage_at = [&](int64_t steps) {
    while (checkpoint.steps() < steps) {
      training.step();
      checkpoint.step();
    }
    checkpoint.save();
    return present_usage();
  };
  const Usage early = usage_at(10'000);
  const Usage late = usage_at(110'000);

  // A rank that left earlier would close connections that another is still counting.
  world.barrier();

  MESSAGE("rank ", world.rank(), " over 100,000 steps and 100 saves: open files ", early.open_files, " to ",
          late.open_files, ", tensor bytes ", early.tensor_bytes, " to ", late.tensor_bytes, ", heap ",
          early.heap_bytes, " to ", late.heap_bytes, ", resident ", early.resident_bytes, " to ",
          late.resident_bytes);

  // The smallest leak in each step would be 3 MB.
  CHECK(late.open_files == early.open_files);
  CHECK(late.tensor_bytes <= early.tensor_bytes + (16 << 10));
  CHECK(late.heap_bytes <= early.heap_bytes + (128 << 10));
  CHECK(late.resident_bytes <= early.resident_bytes + (1 << 20));
}

}  // namespace

TEST_CASE("memory and open files stay flat over 100000 steps" * doctest::test_suite("long")) {
  const RunFolder run;
  check_stays_flat(dist::Group(), run.path());
}

TEST_CASE("memory and open files stay flat over 100000 steps on two ranks" * doctest::test_suite("longer")) {
  const RunFolder run;

  const Outcome outcome =
      outcome_on_ranks(2, [&](const dist::Group& world) { check_stays_flat(world, run.path()); });
  CHECK(outcome.status == 0);
  MESSAGE(outcome.output);
}
