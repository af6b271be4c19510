// The collectives' bus bandwidth: the bytes that each link must carry, over the time. It can be compared
// with a link's speed whatever the number of ranks.

#include <tandem/tandem.h>

#include "harness/checks.h"
#include "harness/suite.h"

namespace tandem::bench {
namespace {

/// What `rank` contributes, which every rank can work out.
Tensor part_of(int rank, int64_t bytes) {
  return Generator(rank).normal({bytes / size_of(DType::float32)});
}

Tensor sum_of_parts(const dist::Group& world, int64_t bytes) {
  Tensor total = part_of(0, bytes);
  for (int rank = 1; rank < world.size(); ++rank) {
    total += part_of(rank, bytes);
  }
  return total;
}

void all_reduce_case(Suite& suite, int64_t bytes) {
  const dist::Group& world = suite.world();
  const Tensor values = part_of(world.rank(), bytes).to(suite.device());

  world.all_reduce(values);
  check_close("the sum", values, sum_of_parts(world, bytes), 1e-6);

  // Summing in place again and again overflows, which changes nothing about the traffic.
  const double carried = 2.0 * bytes * (world.size() - 1) / world.size();
  suite.measure({{.work = [&] { world.all_reduce(values); }, .bytes = carried}});
}

/// `bytes` is the size of the result.
void all_gather_case(Suite& suite, int64_t bytes) {
  const dist::Group& world = suite.world();
  const Tensor own = part_of(world.rank(), bytes / world.size()).to(suite.device());

  const Tensor all = world.all_gather(own);
  for (int rank = 0; rank < world.size(); ++rank) {
    check_close("a rank's part", all[rank], part_of(rank, own.nbytes()), 0);
  }

  suite.measure({{.work = [&] { world.all_gather(own); }, .bytes = own.nbytes() * (world.size() - 1.0)}});
}

/// `bytes` is the size of the argument.
void reduce_scatter_case(Suite& suite, int64_t bytes) {
  const dist::Group& world = suite.world();
  const int64_t part_bytes = bytes / world.size();

  // Every rank's part of the sum is the same.
  const Tensor values = cat(std::vector(world.size(), part_of(world.rank(), part_bytes))).to(suite.device());
  check_close("a rank's part", world.reduce_scatter(values), sum_of_parts(world, part_bytes), 1e-6);

  suite.measure(
      {{.work = [&] { world.reduce_scatter(values); }, .bytes = part_bytes * (world.size() - 1.0)}});
}

void all_to_all_case(Suite& suite, int64_t bytes) {
  const dist::Group& world = suite.world();
  const int64_t part_bytes = bytes / world.size();

  std::vector<Tensor> sent;
  std::vector<Tensor> expected;
  for (int peer = 0; peer < world.size(); ++peer) {
    sent.push_back(part_of(world.rank() * world.size() + peer, part_bytes));
    expected.push_back(part_of(peer * world.size() + world.rank(), part_bytes));
  }

  const Tensor values = cat(sent).to(suite.device());
  check_close("the parts", world.all_to_all(values), cat(expected), 0);

  suite.measure({{.work = [&] { world.all_to_all(values); }, .bytes = part_bytes * (world.size() - 1.0)}});
}

void broadcast_case(Suite& suite, int64_t bytes) {
  const dist::Group& world = suite.world();
  const Tensor values = part_of(world.rank(), bytes).to(suite.device());

  world.broadcast(values);
  check_close("the copy", values, part_of(0, bytes), 0);

  suite.measure({{.work = [&] { world.broadcast(values); }, .bytes = 1.0 * bytes}});
}

}  // namespace

void run_benchmarks(Suite& suite) {
  if (suite.world().size() == 1) throw Error("collectives need --ranks 2 or more");

  const auto run_sizes = [&](const std::string& name, void (*run_case)(Suite&, int64_t)) {
    suite.run(name + " 4 KiB", [&] { run_case(suite, 4 << 10); });
    if (suite.quick()) return;

    suite.run(name + " 1 MiB", [&] { run_case(suite, 1 << 20); });
    suite.run(name + " 32 MiB", [&] { run_case(suite, 32 << 20); });
  };

  run_sizes("all-reduce", all_reduce_case);
  run_sizes("all-gather", all_gather_case);
  run_sizes("broadcast", broadcast_case);
  run_sizes("reduce-scatter", reduce_scatter_case);
  run_sizes("all-to-all", all_to_all_case);
}

}  // namespace tandem::bench
