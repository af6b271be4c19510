#include <cmath>

#include "two_teams.h"

namespace tandem::test {
namespace {

TEST_CASE("ranks with different parameters all get a list of the mismatches") {
  on_ranks(3, [](const dist::Group& world) {
    NamedTensors parameters = {{"same", parameter()}, {"weight", parameter({2, 3})}, {"bias", parameter()}};
    if (world.rank() == 1) parameters[1].tensor = parameter({3, 2});
    if (world.rank() == 2) parameters[0].tensor = ones({2}, here(DType::int32));
    if (world.rank() == 2) parameters[2].name = "offset";

    const std::string error = error_of([&] { dist::GradientSync(world, parameters); });
    INFO(error);

    for (const char* part :
         {"'weight' is float32 [2, 3]", "but float32 [3, 2]", "but int32 [2]",
          "'bias' is on rank 0, but not on rank 2", "'offset' is on rank 2, but not on rank 0"}) {
      CHECK(contains(error, part));
    }
  });
}

TEST_CASE("another order, other options or another shared table is a mismatch too") {
  on_ranks(2, [](const dist::Group& world) {
    NamedTensors parameters = {{"a", parameter()}, {"b", parameter()}};
    CHECK_ERROR(dist::GradientSync(world, parameters, {.bucket_bytes = 1 + world.rank()}),
                "the option bucket_bytes is 1 on rank 0, but 2 on rank 1");

    if (world.rank() == 1) std::swap(parameters[0], parameters[1]);
    CHECK_ERROR(dist::GradientSync(world, parameters), "rank 0 lists 'a' where rank 1 lists 'b'");

    dist::GradientSync sync(dist::Group(device()), {});
    CHECK_ERROR(sync.share(world, {{"table", parameter({5 + world.rank(), 2})}}), "but float32 [6, 2]");
  });
}

TEST_CASE("a parameter that one rank left on the CPU is named on all" * doctest::test_suite("gpu")) {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = world.rank() == 0 ? parameter() : ones({2}).requires_grad_();
    CHECK_ERROR(dist::GradientSync(world, {{"weight", weight}}),
                "(on cpu, not the group's device) on rank 1");
  });
}

TEST_CASE("sharing with a part of one's own team is refused") {
  on_ranks(2, [](const dist::Group& world) {
    dist::GradientSync sync(world, {});
    CHECK_ERROR(sync.share(dist::Group(device()), {{"table", parameter()}}), "lacks some ranks of the team");
  });
}

TEST_CASE("replicas that drifted by one bit are named on every rank") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter();
    const dist::GradientSync sync(world, {{"bias", parameter()}, {"weight", weight}});

    if (world.rank() == 1) weight.detach()[1].fill_(std::nextafter(1.f, 2.f));
    CHECK_ERROR(sync.check_replicas(), "apart:\n  'weight' differs between ranks 0 and 1 of 'world'");
  });
}

TEST_CASE("a checksum follows the values and their order, not the device or the strides") {
  const Tensor values = tensor({1, 2, 3, 4, 5, 6}).reshape({2, 3});
  const auto checksum = [](const Tensor& tensor) { return dist::checksum({{"values", tensor}}); };

  CHECK(checksum(values) >= 0);
  CHECK(checksum(values.to(device())) == checksum(values));
  CHECK(checksum(values.transpose()) == checksum(values.transpose().contiguous()));
  CHECK(checksum(values.transpose()) != checksum(values));
  CHECK(checksum(zeros({3})) != checksum(zeros({4})));
}

TEST_CASE("stepping or clipping before the reduction is an error") {
  const NamedTensors parameters = {{"weight", parameter()}};
  const Tensor& weight = parameters[0].tensor;
  dist::GradientSync sync(dist::Group(device()), parameters);
  optim::SGD sgd(parameters);

  sum(weight).backward();
  CHECK_ERROR(sgd.step(), "GradientSync");
  CHECK_ERROR(sync.backward(sum(weight), 1), "'weight' holds a gradient from a plain backward");

  sgd.zero_grad();
  sync.accumulate(sum(weight), 1);
  CHECK_ERROR(sgd.step(), "GradientSync");
  CHECK_ERROR(sync.clip_grad_norm(1), "GradientSync");

  sum(weight).backward();
  CHECK_ERROR(sync.backward(sum(weight), 1), "'weight' holds a gradient from a plain backward");

  sgd.zero_grad();
  sync.backward(sum(weight), 1);
  CHECK_NOTHROW(sgd.step());
}

TEST_CASE("a bad count, loss or norm is named") {
  const Tensor weight = parameter();
  dist::GradientSync sync(dist::Group(device()), {{"weight", weight}});

  CHECK_ERROR(sync.backward(sum(weight), -1), "the count is -1");
  CHECK_ERROR(sync.backward(sum(weight), std::nan("")), "but must be 0 or more");
  CHECK_ERROR(sync.accumulate(sum(weight), ones({2}, here())), "the count has shape [2]");
  CHECK_ERROR(sync.backward(sum(weight), Tensor()), "the count is an undefined tensor");
  CHECK_ERROR(sync.backward(weight * 2, 1), "the loss has shape [2]");
  CHECK_ERROR(sync.backward({}, 1), "the loss is undefined");
  CHECK_ERROR(sync.clip_grad_norm(-1), "but is -1");

  sync.backward(sum(weight), 1);
  CHECK_EQUAL(weight.grad(), ones({2}));
}

TEST_CASE("an exchange that would cut the graph is refused") {
  const dist::Group alone(device());
  const Tensor weight = parameter();

  CHECK_ERROR(alone.all_to_all(weight), "no gradient flows through this call");
  CHECK_ERROR(alone.all_to_all(std::vector{weight}), "no gradient flows through this call");
  CHECK_ERROR(alone.reduce_scatter(weight * 2), "no gradient flows through this call");
  CHECK_EQUAL(alone.all_to_all(weight.detach()), weight);
}

TEST_CASE("bad parameters and options are named") {
  const dist::Group alone(device());
  const Tensor weight = parameter();

  CHECK_ERROR(dist::GradientSync(alone, {{"doubled", weight * 2}}), "'doubled' is the result of an op");
  CHECK_ERROR(dist::GradientSync(alone, {{"absent", Tensor()}}), "'absent' is an undefined tensor");
  CHECK_ERROR(dist::GradientSync(alone, {}, {.bucket_bytes = 0}), "bucket_bytes is 0");
  CHECK_ERROR(dist::GradientSync(alone, {}, {.reduce_dtype = DType::int32}), "reduce_dtype is int32");

  if (device().is_cuda()) {
    CHECK_ERROR(dist::GradientSync(alone, {{"weight", ones({2}).requires_grad_()}}), "'weight' is on cpu");
  }
}

TEST_CASE("a parameter has one owner, and is shared once, before training") {
  const dist::Group alone(device());
  const NamedTensors parameters = {{"weight", parameter()}};
  dist::GradientSync sync(alone, parameters);

  CHECK_ERROR(dist::GradientSync(alone, parameters), "'weight' belongs to another GradientSync");

  sync.share(alone, parameters);
  CHECK_ERROR(sync.share(alone, parameters), "'weight' is shared already");

  sync.backward(sum(parameters[0].tensor), 1);
  CHECK_ERROR(sync.share(alone, {{"late", parameter()}}), "before the first step");
}

TEST_CASE("rows that were not foreseen end all ranks with the reason") {
  const Outcome outcome = outcome_on_ranks(2, [](const dist::Group& world) {
    const Tensor table = parameter({3, 1});
    dist::GradientSync sync(world, {{"table", table}});

    for (const bool sparse : {false, world.rank() == 1}) {
      table.zero_grad();
      sync.backward(sum(embedding(tensor<int64_t>({2}, device()), table, {.sparse = sparse})), 1);
    }
    synchronize(device());
  });

  CHECK(outcome.status != 0);
  CHECK_MESSAGE(contains(outcome.output, "has a row-sparse gradient, but had none in the first step"),
                outcome.output);
}

}  // namespace
}  // namespace tandem::test
