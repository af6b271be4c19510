// Holders of a parameter that update it differently.

#include "two_teams.h"

namespace tandem::test {
namespace {

/// Two teams of one rank, with a head each and a table in common.
struct Holder {
  explicit Holder(const dist::Group& world)
      : world(world), is_first(world.rank() == 0), sync(world.split(is_first ? "first" : "second"), own) {
    words.to(device());
    sync.share(world, shared);
  }

  void backward() { sync.backward(mean(tanh(words(ids)) * own[0].tensor) * (1 + world.rank()), 2); }

  /// What the steps throw, with `between` after each. The GPU is given time, as by any look at the loss.
  std::string error_within(int steps, const std::function<void()>& work,
                           const std::function<void(int)>& between = {}) const {
    dist::CapturedStep step(world, work);

    return error_of([&] {
      for (int index = 0; index < steps; ++index) {
        step();
        synchronize(device());
        if (between) between(index);
      }
    });
  }

  std::function<void()> step_with(optim::Optimizer& optimizer,
                                  const std::function<void()>& before_update = {}) {
    return [this, &optimizer, before_update] {
      words.zero_grad();
      own[0].tensor.zero_grad();
      backward();

      if (before_update) before_update();
      optimizer.step();
    };
  }

  dist::Group world;
  bool is_first;
  nn::Embedding words{4, 2, {.sparse = true}};
  NamedTensors own = {{"head", parameter()}};
  NamedTensors shared = words.parameters("words");
  dist::GradientSync sync;
  Tensor ids = tensor<int64_t>({world.rank(), 2}, device());
};

constexpr const char* no_error = "nothing was thrown";

void check_names_table(const std::string& error, const std::string& cause) {
  INFO(error);
  CHECK(contains(error, "'words.weight'"));
  CHECK(contains(error, cause));
}

TEST_CASE("a schedule in each team is an error, unless it leaves the shared table alone") {
  on_ranks(2, [](const dist::Group& world) {
    for (const bool leaves_table : {true, false}) {
      Holder job(world);
      optim::Adam adam(job.own, {.lr = 0.5});
      adam.add_group(job.shared, {.lr = 0.5, .lazy = true});

      // The rates part only in replays.
      const auto curve = [&](int64_t step) { return step == 6 && job.is_first ? 0.5 : 1; };
      optim::Schedule schedule(adam, curve, {.groups = leaves_table ? std::vector{0} : std::vector<int>()});
      const std::string error = job.error_within(11, job.step_with(adam), [&](int) { schedule.step(); });

      if (leaves_table) {
        CHECK(error == no_error);
        CHECK_NOTHROW(job.sync.check_replicas());
      } else {
        check_names_table(error, "After backward number 7, rank 0: Adam (");
        check_names_table(error, "with lr 0.25");
      }
    }
  });
}

TEST_CASE("another rule, option or clipping, or no update at all, is named") {
  on_ranks(2, [](const dist::Group& world) {
    const auto check = [&]<class Optimizer>(const char* cause, Holder& job, Optimizer optimizer,
                                            const std::function<void()>& more = {}) {
      check_names_table(job.error_within(2, job.step_with(optimizer, more)), cause);
    };
    const bool is_first = world.rank() == 0;
    std::optional<Holder> job;

    job.emplace(world);
    is_first ? check("rank 1: Adam", *job, optim::SGD(job->shared))
             : check("rank 0: SGD", *job, optim::Adam(job->shared));

    job.emplace(world);
    check("beta2 0.99,", *job, optim::Adam(job->shared, {.beta2 = is_first ? 0.99 : 0.999}));

    job.emplace(world);
    check("(lazy)", *job, optim::Adam(job->shared, {.lazy = is_first}));

    job.emplace(world);
    check("rank 1: no update", *job, optim::SGD(is_first ? job->shared : job->own));

    job.emplace(world);
    check("max_norm 2", *job, optim::SGD(job->shared), [&] { job->sync.clip_grad_norm(1 + world.rank()); });
  });
}

TEST_CASE("a team that does not discard the gradient is named") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter();
    dist::GradientSync sync(world, {{"words.weight", weight}});
    sync.backward(sum(weight), 1);

    if (world.rank() == 0) weight.zero_grad();
    check_names_table(error_of([&] { sync.backward(sum(weight), 1); }), "rank 1: no zero_grad");
  });
}

TEST_CASE("what only the values can show is found in them") {
  on_ranks(2, [](const dist::Group& world) {
    const auto check = [&](int from_step, const std::function<void(Holder&, optim::Optimizer&)>& action) {
      Holder job(world);
      optim::Adam adam(job.shared, {.lr = 0.1});
      const StateDict fresh = adam.state_dict();

      const std::string error = job.error_within(from_step + 9, job.step_with(adam), [&](int step) {
        if (step == from_step && job.is_first) action ? action(job, adam) : adam.load_state_dict(fresh);
      });
      check_names_table(error, "different values");
    };

    check(0, [](Holder& job, optim::Optimizer&) { job.words.weight.detach()[3][1].fill_(5); });
    check(7, [](Holder& job, optim::Optimizer&) { job.words.weight.detach()[3][1].fill_(5); });
    check(7, nullptr);
  });
}

TEST_CASE("so are updates by hand, and clipping beside a team's own gradients") {
  on_ranks(2, [](const dist::Group& world) {
    for (const bool differs : {false, true}) {
      Holder by_hand(world), clipping(world);
      optim::SGD idle(by_hand.own), sgd(clipping.shared, {.lr = 1});

      const std::string errors[] = {
          by_hand.error_within(8, by_hand.step_with(idle,
                                                    [&] {
                                                      const NoGrad no_grad;
                                                      by_hand.words.weight -= by_hand.words.weight.grad() *
                                                                              (1 + differs * world.rank());
                                                    })),
          clipping.error_within(8, clipping.step_with(sgd, [&] {
            optim::clip_grad_norm({clipping.shared[0], (differs ? clipping.own : clipping.shared)[0]}, 0.01);
          }))};

      for (const std::string& error : errors) {
        differs ? check_names_table(error, "different values") : [&] { CHECK(error == no_error); }();
      }
    }
  });
}

TEST_CASE("one row of a large table is enough, and a write through a pointer is found in the end") {
  on_ranks(2, [](const dist::Group& world) {
    const auto error_after = [&](int64_t rows, int steps, bool shards, const auto& change) {
      const NamedTensors table = {{"words.weight", parameter({rows, 1})}};
      dist::GradientSync sync(world, table, {.shard_optimizer = shards});
      optim::Adam adam(table, {.lazy = true});
      const Tensor ids = tensor<int64_t>({1}, device());

      return error_of([&] {
        for (int step = 0; step < steps; ++step) {
          if (step == 3 && world.rank() == 0) change(adam, table);

          adam.zero_grad();
          sync.backward(sum(embedding(ids, table[0].tensor, {.sparse = !shards})) * step, 1);
          adam.step();
          synchronize(device());
        }
      });
    };

    const auto renew = [](optim::Adam& adam, const NamedTensors& table) {
      adam = optim::Adam(table, {.lazy = true});
    };
    const auto load = [](optim::Adam& adam, const NamedTensors& table) {
      adam.load_state_dict(optim::Adam(table, {.lazy = true}).state_dict());
    };
    const auto write = [](optim::Adam&, const NamedTensors& table) { table[0].tensor.detach().fill_(2); };
    const auto point = [](optim::Adam&, const NamedTensors& table) { *table[0].tensor.data<float>() = 2; };

    check_names_table(error_after(70'000, 7, false, renew), "a new optimizer's first step");
    check_names_table(error_after(70'000, 13, false, load), "different values");
    check_names_table(error_after(4, 7, true, write), "a write by hand");
    if (device().is_cpu()) check_names_table(error_after(4, 261, false, point), "different values");
  });
}

TEST_CASE("the owners of a sharded table must update it alike too") {
  on_ranks(2, [](const dist::Group& world) {
    const dist::ShardedTable words(world, 4, 2);
    dist::GradientSync sync(world, words.parameters("words"));
    optim::SGD sgd(words.parameters(), {.lr = 1.0 + world.rank()});

    const auto step = [&] {
      sgd.zero_grad();
      const auto [rows, ids] = words.fetch(tensor<int64_t>({0}, device()));
      sync.backward(sum(embedding(ids, rows)), 1);
      sgd.step();
    };

    step();
    check_names_table(error_of(step), "with lr 2");
  });
}

TEST_CASE("what makes no difference to the update may differ") {
  on_ranks(2, [](const dist::Group& world) {
    const NamedTensors dense = {{"weight", parameter()}};
    dist::GradientSync sync(world, dense);
    optim::Adam adam(dense, {.lazy = world.rank() == 0});

    for (int step = 0; step < 13; ++step) {
      const Tensor values = dense[0].tensor.detach();
      const Tensor unperturbed = values.clone();
      values.fill_(world.rank());

      adam.zero_grad();
      sync.backward(sum(dense[0].tensor * world.rank()), 1);
      if (world.rank() == 0) optim::clip_grad_norm(dense, 1e9).item();

      values.copy_(unperturbed);
      adam.step();
    }
    CHECK_NOTHROW(sync.check_replicas());
  });
}

}  // namespace
}  // namespace tandem::test
