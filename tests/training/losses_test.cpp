// Several losses in one step, and the place of the tables' exchange in backward.

#include <filesystem>
#include <fstream>
#include <thread>

#include "two_teams.h"

namespace tandem::test {
namespace {

TEST_CASE("each loss is the mean over its own samples") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter({1});
    const Tensor of_third = parameter({1});
    dist::GradientSync sync(world, {{"weight", weight}, {"of_third", of_third}});
    optim::SGD sgd({{"of_third", of_third}}, {.lr = 1, .weight_decay = 0.5});

    for (const Device counts_on : {Device::cpu(), device()}) {
      const auto count = [&](int first, int second) {
        return full({}, world.rank() == 0 ? first : second, {.device = counts_on});
      };
      const auto loss = [&](int first, int second) {
        return sum(weight * (world.rank() == 0 ? first : second));
      };

      weight.zero_grad();
      sgd.zero_grad();
      sync.backward(
          {{loss(4, 8), count(3, 1)}, {loss(100, 20), count(0, 2)}, {sum(of_third) / 0, count(0, 0)}});
      sgd.step();

      CHECK_CLOSE(weight.grad(), tensor({5 + 20}), 1e-6);
      CHECK_EQUAL(of_third.detach(), tensor({1}));
    }
  });
}

TEST_CASE("several losses may share a trunk, also when they are accumulated") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter({1});
    dist::GradientSync sync(world, {{"weight", weight}});

    for (const Device counts_on : {Device::cpu(), device()}) {
      const auto count = [&](int number) { return full({}, number, {.device = counts_on}); };
      weight.zero_grad();

      Tensor trunk = weight * weight;
      sync.accumulate({{sum(trunk * 3), count(1)}, {sum(trunk * 10), count(3)}});
      trunk = weight * weight;
      sync.backward({{sum(trunk * 6), count(2)}, {sum(trunk * 50), count(1)}});

      CHECK_CLOSE(weight.grad(), tensor({2 * (5 + 20)}), 1e-6);
    }
  });
}

TEST_CASE("a bfloat16 loss gets its exact share") {
  on_ranks(2, [](const dist::Group& world) {
    nn::Embedding table(2, 1, {.sparse = true});
    table.to(world.device());
    dist::GradientSync sync(world, table.parameters());

    const Tensor row = table(tensor<int64_t>({world.rank()}).to(world.device()));
    sync.backward(sum(row).to(DType::bfloat16), 1 + world.rank());
    CHECK_CLOSE(table.weight.grad(), tensor({1.f / 3, 2.f / 3}).unsqueeze(1), 1e-6);
  });
}

TEST_CASE("ranks that list different numbers of losses get an error") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter();
    dist::GradientSync sync(world, {{"weight", weight}});
    const dist::CountedLoss none = {{}, 0};

    CHECK_ERROR(sync.backward(std::vector<dist::CountedLoss>()), "or a list of such pairs");
    CHECK_ERROR(sync.backward(sum(weight)), "give a loss and the count of its samples");
    CHECK_ERROR(sync.backward({none, none}, 1), "have their counts in the list");
    CHECK_ERROR(
        world.rank() == 0 ? sync.backward({none, none}) : sync.backward({none, none, none}),
        "rank 0: GradientSync::backward of 2 losses on 'world'; rank 1: GradientSync::backward of 3 losses");
  });
}

/// A table between two dense layers, each in a bucket of its own.
struct Sandwich : nn::Module {
  Tensor& bottom = add_parameter("bottom", ones({2}));
  nn::Embedding& table = add("table", nn::Embedding(4, 2, {.sparse = true}));
  Tensor& unused = add_parameter("unused", ones({2}));
  Tensor& top = add_parameter("top", ones({2}));

  /// `probe` is called in backward, between the table's part and the bottom's.
  Tensor loss(int64_t id, const std::function<void()>& probe) const {
    const Tensor below =
        autograd::record("probe", bottom.detach().clone(), {bottom}, [=](autograd::Backward& pass) {
          probe();
          pass.give(0, pass.grad());
        });
    return sum((below + table(tensor<int64_t>({id}).to(device()))) * top);
  }
};

TEST_CASE("the tables' exchange starts while backward goes on") {
  on_ranks(2, [](const dist::Group& world) {
    Sandwich model;
    model.to(device());
    dist::GradientSync sync(world, model.parameters(), {.bucket_bytes = 1});
    optim::SGD sgd({{"unused", model.unused}}, {.lr = 1, .weight_decay = 0.5});

    for (int step = 0; step < 3; ++step) {
      // Starting it takes both ranks, so rank 0 gets to the probe only once rank 1 is in backward.
      const std::filesystem::path mark = std::filesystem::temp_directory_path() / std::to_string(step);
      bool was_there = false;

      const Tensor loss = model.loss(world.rank(), [&] { was_there = std::filesystem::exists(mark); });
      const Tensor marked = autograd::record("mark", loss.detach(), {loss}, [&](autograd::Backward& pass) {
        if (world.rank() == 1) {
          std::this_thread::sleep_for(std::chrono::milliseconds(50));
          std::ofstream{mark};
        }
        pass.give(0, pass.grad());
      });

      model.zero_grad();
      sync.backward(marked, 1);
      sgd.step();

      if (step > 0) CHECK(was_there);
      CHECK_EQUAL(model.table.weight.grad(), tensor({0.5, 0.5, 0.5, 0.5, 0., 0., 0., 0.}).reshape({4, 2}));
      CHECK_EQUAL(model.bottom.grad(), ones({2}));
      CHECK_EQUAL(model.unused.detach(), ones({2}));
    }

    // A rank without a backward pass sends in the same order.
    model.zero_grad();
    sync.backward(model.loss(3, [] {}), world.rank());
    CHECK_EQUAL(model.table.weight.grad()[3], ones({2}));
  });
}

TEST_CASE("a backward function may make collectives, though the ranks' graphs differ") {
  on_ranks(2, [](const dist::Group& world) {
    Sandwich model;
    model.to(device());
    dist::GradientSync sync(world, model.parameters(), {.bucket_bytes = 1});

    for (int step = 0; step < 3; ++step) {
      const Tensor ranks = ones({}, here());
      const Tensor below = autograd::record("count", model.bottom.detach().clone(), {model.bottom},
                                            [&](autograd::Backward& pass) {
                                              world.all_reduce(ranks);
                                              pass.give(0, pass.grad());
                                            });
      const bool is_whole = step < 2 || world.rank() == 0;

      model.zero_grad();
      sync.backward(
          sum(is_whole ? (below + model.table(tensor<int64_t>({1}).to(device()))) * model.top : below), 1);

      CHECK(ranks.item() == 2);
      CHECK_EQUAL(model.table.weight.grad()[1], full({2}, step < 2 ? 1 : 0.5));
    }
  });
}

TEST_CASE("a table that a nested backward pass comes back to is exchanged after that") {
  on_ranks(2, [](const dist::Group& world) {
    Sandwich model;
    model.to(device());
    dist::GradientSync sync(world, model.parameters());

    for (int step = 0; step < 3; ++step) {
      const Tensor inner = sum(model.table(tensor<int64_t>({3}).to(device())));

      model.zero_grad();
      sync.backward(model.loss(0, [&] { inner.backward(); }), 1);
      CHECK_EQUAL(model.table.weight.grad()[0], ones({2}));
      CHECK(model.table.weight.grad()[3][0].item() > 0);
    }
  });
}

}  // namespace
}  // namespace tandem::test
