#include "groups.h"

using namespace tandem;
using namespace tandem::test;
using detail::GroupImpl;
using detail::Handle;
using dist::Group;

namespace {

/// Of float32: enough for a call to run in the background.
int64_t large_count(const Group& group) {
  return group.impl().shares_memory() && group.device().is_cpu() ? 1 << 20 : 50000;
}

}  // namespace

TEST_CASE("started calls on several groups finish in order at the join") {
  const auto body = [](const Group& world) {
    const Group team = world.split(world.rank() < 2 ? "pair" : "single");

    for (int step = 0; step < 3; ++step) {
      const Tensor large = pattern_on(world, 50000);
      const Tensor small = pattern_on(team, 10, DType::bfloat16);
      const Tensor gathered = zeros({3, 20000}, {.dtype = DType::int32, .device = world.device()});
      gathered[world.rank()].copy_(pattern_on(world, 20000, DType::int32));

      world.impl().start_all_reduce(large);
      team.impl().start_all_reduce(small);
      world.impl().start_all_gather(gathered, gathered[world.rank()]);

      // A call that waits also finishes what was started before it.
      step == 0 ? GroupImpl::join() : team.impl().all_reduce(pattern_on(team, 1));

      CHECK_EQUAL(large, reduced_pattern(3, 50000));
      CHECK_EQUAL(small, reduced_pattern(team.size(), 10));
      for (int rank = 0; rank < 3; ++rank) {
        CHECK_EQUAL(gathered[rank], pattern(rank, 20000));
      }
    }
  };
  on_ranks(3, body, with_deadline());
}

TEST_CASE("a reduce-scatter sums each rank's part, and leaves the others") {
  const auto body = [](const Group& world) {
    for (const int64_t part : {1, 40000}) {
      const Tensor values = pattern_on(world, 3 * part);
      world.impl().start_reduce_scatter(values);
      GroupImpl::join();

      const Tensor expected = pattern(world.rank(), 3 * part).reshape({3, part});
      expected[world.rank()].copy_(reduced_pattern(3, 3 * part).reshape({3, part})[world.rank()]);
      CHECK_EQUAL(values.reshape({3, part}), expected);
    }
  };
  on_ranks(3, body, with_deadline());
}

TEST_CASE("a started call waits for no rank, and goes on without a join") {
  const auto body = [](const Group& world) {
    const Tensor values = pattern_on(world, large_count(world));

    // Rank 1 begins only once rank 0's start has returned, and rank 0 joins only once rank 1 has finished.
    if (world.rank() == 0) {
      world.impl().start_all_reduce(values);
      raise_flag("started");
      await_flag("finished");
      GroupImpl::join();
    } else {
      await_flag("started");
      world.impl().all_reduce(values);
      synchronize(world.device());
      raise_flag("finished");
    }
    CHECK_EQUAL(values, reduced_pattern(2, large_count(world)));
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("waiting for one call does not wait for a later one") {
  const auto body = [](const Group& world) {
    // On the host a small call is left to the thread that waits, and a large one runs in the background.
    for (const int64_t first_count : {int64_t{3}, large_count(world)}) {
      for (const int64_t later_count : {int64_t{5}, large_count(world) + 10}) {
        const Tensor first = pattern_on(world, first_count);
        const Tensor later = pattern_on(world, later_count);
        const std::string flag = std::to_string(first_count + later_count);

        // Rank 1 joins the later call only once rank 0 has read the result of the first.
        if (world.rank() == 0) {
          const Handle first_call = world.impl().start_all_reduce(first);
          const Handle later_call = world.impl().start_all_reduce(later);

          GroupImpl::wait(first_call);
          CHECK_EQUAL(first, reduced_pattern(2, first_count));
          raise_flag(flag);
          GroupImpl::wait(later_call);
        } else {
          world.impl().all_reduce(first);
          synchronize(world.device());
          await_flag(flag);
          world.impl().all_reduce(later);
        }
        CHECK_EQUAL(later, reduced_pattern(2, later_count));
      }
    }
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("waiting for a call finishes the earlier ones, and a second wait does nothing") {
  const auto body = [](const Group& world) {
    const Tensor first = pattern_on(world, 50000);
    const Tensor second = pattern_on(world, 3);

    const Handle first_call = world.impl().start_all_reduce(first);
    GroupImpl::wait(world.impl().start_all_reduce(second));
    CHECK_EQUAL(first, reduced_pattern(2, 50000));
    CHECK_EQUAL(second, reduced_pattern(2, 3));

    first.fill_(7);
    GroupImpl::wait(first_call);
    GroupImpl::wait({});
    CHECK_EQUAL(first, full({50000}, 7));
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("a call that fails on the host spares the earlier ones, and fails the later ones") {
  const auto body = [](const Group& world) {
    for (const int64_t count : {int64_t{3}, large_count(world)}) {
      const Tensor first = pattern(world.rank(), count);
      const Handle first_call = world.impl().start_all_reduce(first);
      const Handle unequal_call = world.impl().start_all_reduce(zeros({count + world.rank()}));
      const Handle later_call = world.impl().start_all_reduce(zeros({count}));

      GroupImpl::wait(first_call);
      CHECK_EQUAL(first, reduced_pattern(2, count));
      CHECK_ERROR(GroupImpl::wait(unequal_call), "the ranks made different calls");
      CHECK_ERROR(GroupImpl::wait(later_call), "the ranks made different calls");
      GroupImpl::join();
    }
    CHECK_ERROR(world.all_reduce(zeros({1}), dist::ReduceOp{3}), "all_reduce: 3 is no ReduceOp");
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("rows of any number, also none, are gathered from each rank") {
  const auto body = [](const Group& world) {
    for (const std::vector<int64_t>& rows : {std::vector<int64_t>{0, 0, 0}, {3, 0, 5}, {2400, 7, 900}}) {
      const auto ids_of = [&](int rank) { return pattern(rank, rows[rank], DType::int64); };
      const auto values_of = [&](int rank) {
        return pattern(rank, rows[rank] * 64).reshape({rows[rank], 64});
      };

      const Tensor mine[] = {ids_of(world.rank()), values_of(world.rank())};
      const auto all = world.impl().all_gather_ragged(mine);

      REQUIRE(all.size() == 6);
      for (int rank = 0; rank < 3; ++rank) {
        CHECK_EQUAL(all[2 * rank], ids_of(rank));
        CHECK_EQUAL(all[2 * rank + 1], values_of(rank));
      }
    }

    const Tensor other_width = zeros({2, 4 + world.rank() / 2});
    CHECK_ERROR(world.impl().all_gather_ragged({&other_width, 1}),
                "rank 2: all_gather of rows of [20] bytes");
  };
  on_ranks(3, body, with_deadline());
}

TEST_CASE("host bytes and CPU tensors travel on a group of any device") {
  const auto body = [](const Group& world) {
    const int mine = 10 + world.rank();
    std::vector<int> all(2);
    world.impl().all_gather_bytes("agreeing", all.data(), &mine, sizeof(mine));
    CHECK(all == std::vector<int>{10, 11});

    const Tensor on_host = pattern(world.rank(), 5);
    world.all_reduce(on_host);
    CHECK_EQUAL(on_host, reduced_pattern(2, 5));
  };
  on_ranks(2, body, with_deadline());
}
