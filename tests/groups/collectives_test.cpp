#include "groups.h"

using namespace tandem;
using namespace tandem::test;
using dist::Group;
using dist::ReduceOp;

namespace {

constexpr DType all_dtypes[] = {DType::float32, DType::bfloat16, DType::int64,
                                DType::int32,   DType::uint8,    DType::boolean};

/// Of float32: none, fewer than ranks, both sides of what rides in the opening, and several messages.
constexpr int64_t all_counts[] = {0, 1, 8192, 8193, 140001};

void on_worlds(const RankBody& body) {
  for (const int ranks : {1, 2, 3}) {
    on_ranks(ranks, body, with_deadline());
  }
}

}  // namespace

TEST_CASE("ranks know their place") {
  on_worlds([](const Group& world) {
    CHECK(world.name() == "world");
    CHECK(world.shard().index == world.rank());
    CHECK(world.shard().count == world.size());
    CHECK(world.device().is_cuda() == device().is_cuda());
    CHECK(world.impl().can_capture() == (device().is_cuda() && (uses_nccl() || world.size() == 1)));

    CHECK_EQUAL(world.all_gather(full({}, world.rank())), arange(world.size()));
  });
}

TEST_CASE("all_reduce takes every dtype, operation and size") {
  on_worlds([](const Group& world) {
    for (const DType dtype : all_dtypes) {
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::max, ReduceOp::min}) {
        const Tensor values = pattern_on(world, 70, dtype);
        world.all_reduce(values, op);
        CHECK_EQUAL(values, reduced_pattern(world.size(), 70, dtype, op));
      }

      const Tensor many = pattern_on(world, 33001, dtype);
      world.all_reduce(many);
      CHECK_EQUAL(many, reduced_pattern(world.size(), 33001, dtype));
    }

    for (const int64_t count : all_counts) {
      const Tensor values = pattern_on(world, count);
      world.all_reduce(values);
      CHECK_EQUAL(values, reduced_pattern(world.size(), count));
    }
  });
}

TEST_CASE("every rank gets the same bits from a sum that rounds") {
  const auto body = [](const Group& world) {
    const Tensor values = Generator(world.rank()).normal({20000}).to(world.device());
    const Tensor first_part = values.slice(0, 0, 100).clone();

    world.all_reduce(values);
    world.all_reduce(first_part);

    const Tensor everyones = world.all_gather(values);
    for (int rank = 0; rank < world.size(); ++rank) {
      CHECK_EQUAL(everyones[rank], values);
    }

    // On the host, how a tensor is cut up does not matter either.
    CHECK_CLOSE(first_part, values.slice(0, 0, 100), uses_nccl() ? 1e-6 : 0);
  };
  on_ranks(4, body, with_deadline());
}

TEST_CASE("all_gather and broadcast take every dtype and size") {
  on_worlds([](const Group& world) {
    const auto check = [&](int64_t count, DType dtype) {
      const Tensor gathered = world.all_gather(pattern_on(world, count, dtype));
      REQUIRE(gathered.shape() == Shape{world.size(), count});
      CHECK(gathered.dtype() == dtype);
      CHECK(gathered.device() == world.device());

      for (int rank = 0; rank < world.size(); ++rank) {
        const Tensor values = pattern_on(world, count, dtype);
        world.broadcast(values, rank);

        const Tensor expected = pattern(rank, count, dtype);
        CHECK_EQUAL(values, expected);
        CHECK_EQUAL(gathered[rank], expected);
      }
    };

    for (const DType dtype : all_dtypes) {
      check(7, dtype);
    }
    for (const int64_t count : all_counts) {
      check(count, DType::float32);
    }
  });
}

TEST_CASE("reduce_scatter gives each rank its part of the reduction, and leaves its argument alone") {
  on_worlds([](const Group& world) {
    const auto check = [&](int64_t rows, DType dtype, ReduceOp op) {
      const int64_t count = world.size() * rows * 2;
      const Tensor values = pattern_on(world, count, dtype).reshape({world.size() * rows, 2});

      const Tensor reduced = reduced_pattern(world.size(), count, dtype, op).reshape({world.size(), rows, 2});
      CHECK_EQUAL(world.reduce_scatter(values, op), reduced[world.rank()]);
      CHECK_EQUAL(values.reshape({count}), pattern(world.rank(), count, dtype));
    };

    for (const DType dtype : all_dtypes) {
      check(3, dtype, ReduceOp::sum);
    }
    check(0, DType::float32, ReduceOp::sum);
    check(1, DType::int32, ReduceOp::min);
    check(17001, DType::float32, ReduceOp::max);
  });
}

TEST_CASE("all_to_all sends part r of a tensor to rank r") {
  on_worlds([](const Group& world) {
    for (const int64_t rows : {0, 1, 9001}) {
      // A view: it is the transpose of the pattern.
      const auto tensor_of = [&](int rank, Device device) {
        return pattern(rank, 2 * world.size() * rows, DType::int64)
            .to(device)
            .reshape({2, world.size() * rows})
            .transpose();
      };

      std::vector<Tensor> expected;
      for (int rank = 0; rank < world.size(); ++rank) {
        expected.push_back(
            tensor_of(rank, Device::cpu()).slice(0, world.rank() * rows, (world.rank() + 1) * rows));
      }
      CHECK_EQUAL(world.all_to_all(tensor_of(world.rank(), world.device())), cat(expected));
    }
  });
}

TEST_CASE("all_to_all takes a list of unequal parts, empty ones too") {
  on_worlds([](const Group& world) {
    const auto part = [](int from, int to) {
      const int64_t rows = std::array{2, 0, 7001}[(from + 2 * to) % 3];
      return pattern(from + 3 * to, rows * 3, DType::bfloat16).reshape({rows, 3});
    };

    for (const Device device : {world.device(), Device::cpu()}) {
      std::vector<Tensor> parts;
      for (int rank = 0; rank < world.size(); ++rank) {
        parts.push_back(part(world.rank(), rank).to(device));
      }

      const std::vector<Tensor> received = world.all_to_all(parts);
      REQUIRE(std::ssize(received) == world.size());
      for (int rank = 0; rank < world.size(); ++rank) {
        CHECK_EQUAL(received[rank], part(rank, world.rank()));
      }
    }
  });
}

TEST_CASE("parts that do not fit the group or each other are refused") {
  const auto body = [](const Group& world) {
    const auto values = [&](const Shape& shape) { return zeros(shape, {.device = world.device()}); };
    const int64_t width = 2 + world.rank();

    CHECK_ERROR(world.all_to_all(values({3, 4})),
                "dimension 0 of [3, 4] cannot be cut into equal parts for the 2 ranks");
    CHECK_ERROR(world.reduce_scatter(values({5})), "reduce_scatter: dimension 0 of [5]");
    CHECK_ERROR(world.reduce_scatter(values({})), "reduce_scatter: the tensor is a scalar");
    CHECK_ERROR(world.all_to_all(std::vector{values({1})}),
                "there are 1 parts, but group 'world' has 2 ranks");
    CHECK_ERROR(world.all_to_all({values({1, 2}), values({1, 3})}), "and part 1 is float32 [1, 3]");
    CHECK_ERROR(world.all_to_all({values({1}), Tensor()}), "all_to_all: the tensor is undefined");

    CHECK_ERROR(world.all_to_all(values({2, width})), "rank 1: all_to_all of float32 [2, 3]");
    CHECK_ERROR(world.all_to_all({values({0, width}), values({1, width})}),
                "rank 1: all_to_all of float32 [-1, 3]");
    CHECK_ERROR(world.reduce_scatter(values({2, width})), "rank 1: reduce_scatter (sum) of float32 [2, 3]");
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("a tensor goes from sender to receiver while a third rank does not take part") {
  const auto body = [](const Group& world) {
    for (const int64_t count : all_counts) {
      const Tensor values = pattern_on(world, count);
      if (world.rank() == 2) world.send(values, 0);
      if (world.rank() == 0) world.receive(values, 2);

      CHECK_EQUAL(values, pattern(world.rank() == 1 ? 1 : 2, count));
    }
    world.barrier();
  };
  on_ranks(3, body, with_deadline());
}

TEST_CASE("views are read and written in place") {
  const auto body = [](const Group& world) {
    const auto odd_columns = [](const Tensor& values) { return values.reshape({3, 4}).slice(1, 1, 4, 2); };
    const auto with_odd_columns_of = [&](const Tensor& other) {
      Tensor expected = pattern(world.rank(), 12);
      odd_columns(expected).copy_(odd_columns(other));
      return expected;
    };

    const Tensor reduced = pattern_on(world, 12);
    world.all_reduce(odd_columns(reduced));
    CHECK_EQUAL(reduced, with_odd_columns_of(reduced_pattern(2, 12)));

    const Tensor spread = pattern_on(world, 12);
    world.broadcast(odd_columns(spread), 1);
    CHECK_EQUAL(spread, with_odd_columns_of(pattern(1, 12)));

    const Tensor passed = pattern_on(world, 12);
    world.rank() == 0 ? world.send(odd_columns(passed), 1) : world.receive(odd_columns(passed), 0);
    CHECK_EQUAL(passed, with_odd_columns_of(pattern(0, 12)));

    const Tensor gathered = world.all_gather(pattern_on(world, 12).reshape({3, 4}).transpose());
    CHECK_EQUAL(gathered[1], pattern(1, 12).reshape({3, 4}).transpose());
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("a parameter can be broadcast, and backward notices that it changed") {
  const auto body = [](const Group& world) {
    const Tensor weight = pattern_on(world, 4).requires_grad_();
    const Tensor loss = sum(weight * weight);

    world.broadcast(weight, 1);
    CHECK_EQUAL(weight, pattern(1, 4));
    CHECK(weight.requires_grad());
    if (world.rank() == 0) CHECK_THROWS_AS(loss.backward(), Error);
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("no rank leaves a barrier before all have reached it") {
  const auto body = [](const Group& world) {
    const std::string folder = detail::environment_variable("TMPDIR");
    save({{{"rank", full({}, world.rank())}}}, folder + "/" + std::to_string(world.rank()));
    world.barrier();

    for (int rank = 0; rank < world.size(); ++rank) {
      CHECK(load(folder + "/" + std::to_string(rank)).at("rank").item() == rank);
    }
  };
  on_ranks(3, body, with_deadline());
}

TEST_CASE("split makes teams that work beside the world") {
  const auto body = [](const Group& world) {
    const Tensor own_rank = full({1}, world.rank(), {.device = world.device()});
    const bool is_odd = world.rank() % 2 == 1;

    const Group team = world.split(is_odd ? "odd" : "even");
    CHECK(team.name() == (is_odd ? "odd" : "even"));
    CHECK(team.rank() == world.rank() / 2);
    CHECK(team.device() == world.device());
    CHECK_EQUAL(team.all_gather(own_rank).reshape({2}), is_odd ? tensor({1, 3}) : tensor({0, 2}));

    // Roots and peers count within the team, and one team may make more calls than the other.
    const Tensor from_last = own_rank.clone();
    team.broadcast(from_last, 1);
    if (is_odd) team.all_reduce(from_last);
    world.all_reduce(from_last);
    CHECK(from_last.item() == 2 + 6 + 2 + 6);

    const Group unequal = world.split(world.rank() == 0 ? "one" : "three");
    const Group nested = unequal.split(world.rank() == 2 ? "middle" : "rest");
    CHECK(unequal.size() == (world.rank() == 0 ? 1 : 3));

    const Tensor total = own_rank.clone();
    nested.all_reduce(total);
    CHECK(total.item() == (is_odd ? 4 : world.rank()));
  };
  on_ranks(4, body, with_deadline());
}

TEST_CASE("bad arguments are refused with their values") {
  const Group alone(device());
  const Tensor values = zeros({3}, here());

  CHECK_ERROR(alone.all_reduce(Tensor()), "all_reduce: the tensor is undefined");
  CHECK_ERROR(alone.all_reduce(values.expand({2, 3})), "cannot write to the expanded tensor [2, 3]");
  CHECK_ERROR(alone.broadcast(values, 1), "broadcast: there is no rank 1 in group 'world', which has 1");
  CHECK_ERROR(alone.receive(values, -1), "receive: there is no rank -1");
  CHECK_ERROR(alone.send(values, 0), "send: rank 0 cannot be its own peer");
  CHECK_ERROR(alone.split(""), "split: a group needs a name");

  if (device().is_cuda())
    CHECK_ERROR(Group().all_gather(values), "is on cuda:0, but group 'world' is on cpu");
}
