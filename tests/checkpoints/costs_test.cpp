#include <fstream>

#include "tables.h"

using namespace tandem;
using namespace tandem::test;

// Memory is counted by the allocator, which the sanitizers do not disturb.
namespace {

constexpr int64_t megabyte = 1 << 20;

int64_t peak_on_host() {
  return memory_stats(Device::cpu()).peak_bytes_in_use;
}

int64_t held_on_host() {
  return memory_stats(Device::cpu()).bytes_in_use;
}

/// By this thread so far, since a process inherits the counts of its ended children. It is 0 if the kernel
/// has none.
int64_t bytes_read() {
  std::string label;
  int64_t bytes = 0;
  std::ifstream("/proc/thread-self/io") >> label >> bytes;
  return bytes;
}

/// A table of 48 MiB, and the two moments of each element.
struct LargeTable {
  static constexpr int64_t rows = 12 << 10, width = 1 << 10;

  LargeTable(const dist::Group& world, const std::string& folder)
      : table(world, rows, width), adam(table.parameters()), checkpoint(folder, world, {.every = 1}) {
    checkpoint.track(world, {{"table", table}, {"adam", adam}});
  }

  dist::ShardedTable table;
  optim::Adam adam;
  dist::Checkpoint checkpoint;
};

}  // namespace

TEST_CASE("a rank holds and reads only its part of a table, to save, resume, export and load") {
  const RunFolder run;
  const int64_t table_bytes = LargeTable::rows * LargeTable::width * 4;

  on_ranks(3, [&](const dist::Group& world) {
    LargeTable large(world, run.path());
    large.table.weight.backward(large.table.weight.detach());
    large.adam.step();

    const int64_t training = peak_on_host();
    large.checkpoint.step();
    large.checkpoint.save();
    CHECK(peak_on_host() < training + megabyte);

    dist::save(world, large.table.state_dict(), run.path("weights"));
    dist::checksum(world, large.table.parameters());
    CHECK(peak_on_host() < training + 8 * megabyte);
  });

  for (const int ranks : {3, 4}) {
    on_ranks(ranks, [&](const dist::Group& world) {
      LargeTable large(world, run.path());
      const int64_t shard = table_bytes / ranks;

      // Once for the checksums, and once to load.
      int64_t before = bytes_read();
      large.checkpoint.resume();
      CHECK(bytes_read() - before < 2 * 3 * shard + megabyte);
      CHECK(held_on_host() >= 3 * shard);

      const int64_t checksum = dist::checksum(large.table.parameters());
      large.table.weight.detach().fill_(0);

      before = bytes_read();
      dist::load(large.table, run.path("weights"));
      CHECK(bytes_read() - before < shard + megabyte);

      CHECK(dist::checksum(large.table.parameters()) == checksum);
      CHECK(peak_on_host() < 3 * shard + 4 * megabyte);
    });
  }
}

TEST_CASE("a sharded optimizer resumes in the memory that it trains in") {
  const RunFolder run;

  for (const int ranks : {3, 4}) {
    on_ranks(ranks, [&](const dist::Group& world) {
      nn::Sequential model(nn::Linear(1024, 1024), nn::Linear(1024, 1024), nn::Linear(1024, 1024));
      dist::GradientSync sync(world, model.parameters(), {.shard_optimizer = true});

      const auto step_with = [&](optim::Adam& adam) {
        adam.zero_grad();
        sync.backward(mean(model(ones({1, 1024}))), 1);
        adam.step();
      };
      {
        optim::Adam first(model.parameters());
        step_with(first);
        step_with(first);
      }
      const int64_t training = peak_on_host();

      optim::Adam adam(model.parameters());
      dist::Checkpoint checkpoint(run.path(), world);
      checkpoint.track(world, {{"model", model}, {"adam", adam}});

      const bool has_resumed = checkpoint.resume();
      step_with(adam);
      CHECK(adam.state_dict().at("0.weight.step").item() == (has_resumed ? 2 : 1));
      CHECK(peak_on_host() < training + 2 * megabyte);
      if (!has_resumed) checkpoint.save();
    });
  }
}
