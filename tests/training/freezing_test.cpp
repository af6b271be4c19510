#include "two_teams.h"

namespace tandem::test {
namespace {

TEST_CASE("a frozen leaf keeps its gradient, and gets none while it is frozen") {
  const Tensor critic = parameter({1});
  const Tensor generator = parameter({1});

  for (const double slope : {3, 4}) {
    critic.requires_grad_(false);
    sum(critic * generator).backward();
    critic.requires_grad_(true);
    sum(critic * slope).backward();
  }
  CHECK(critic.grad().item() == 7);

  const Tensor made_before = sum(critic * 10);
  const Tensor also_before = sum(critic.reshape({1, 1}) * generator) +
                             cross_entropy(critic.unsqueeze(0), zeros({1}, here(DType::int64)));
  critic.requires_grad_(false);
  const Tensor made_while_frozen = sum(critic * generator);

  also_before.backward();
  CHECK(critic.grad().item() == 7);

  critic.requires_grad_(true);
  (made_before + made_while_frozen).backward();
  CHECK(critic.grad().item() == 17);
  CHECK(generator.grad().item() == 4);
}

TEST_CASE("optimizers step, clip and discard a frozen parameter's gradient") {
  nn::Embedding table(3, 1, {.sparse = true});
  const Tensor before = table.weight.detach().clone();
  optim::SGD sgd(table.parameters(), {.lr = 1});

  const Tensor late = sum(table(tensor<int64_t>({2})));
  sum(table(tensor<int64_t>({1})) * 4).backward();
  table.weight.requires_grad_(false);
  late.backward();
  table.to(device());

  CHECK(optim::clip_grad_norm(table.parameters(), 2).item() == 4);
  sgd.step();
  sgd.zero_grad();
  sgd.step();

  CHECK(!table.weight.grad().defined());
  CHECK_CLOSE(table.weight, before - tensor({0, 2, 0}).reshape({3, 1}), 1e-6);
}

struct Gan : nn::Module {
  nn::Linear& generator = add("generator", nn::Linear(3, 3));
  nn::Linear& critic = add("critic", nn::Linear(3, 1));

  optim::Adam for_generator{generator.parameters(), {.lr = 0.1, .weight_decay = 0.1}};
  optim::Adam for_critic{critic.parameters(), {.lr = 0.1, .weight_decay = 0.1}};

  using Backward = std::function<void(const Tensor& loss)>;

  static void set_trained(const nn::Module& model, bool is_trained) {
    for (const NamedTensor& parameter : model.parameters()) {
      parameter.tensor.requires_grad_(is_trained);
    }
  }

  void step(const Tensor& rows, const Backward& of_generator, const Backward& of_critic) {
    zero_grad();
    set_trained(critic, false);
    of_generator(mean(softplus(-critic(generator(rows)))));
    for_generator.step();
    for_critic.step();

    zero_grad();
    set_trained(critic, true);
    of_critic(mean(softplus(critic(generator(rows).detach())) + softplus(-critic(rows))));
    for_critic.step();
  }
};

void check_gan(const dist::Group& world, bool has_two_syncs, bool starts_frozen, bool shards = false) {
  INFO(has_two_syncs, starts_frozen, shards);
  manual_seed(1);
  Gan reference, gan;
  gan.load_state_dict(reference.state_dict());
  gan.to(device());
  Gan::set_trained(gan.critic, !starts_frozen);

  const dist::GradientSyncOptions options = {.shard_optimizer = shards};
  dist::GradientSync first(world, has_two_syncs ? gan.generator.parameters() : gan.parameters(), options);
  dist::GradientSync second(world, has_two_syncs ? gan.critic.parameters() : NamedTensors(), options);

  dist::CapturedStep step(world, [&](const Tensor& rows) {
    gan.step(
        rows, [&](const Tensor& loss) { first.backward(loss, rows.size(0)); },
        [&](const Tensor& loss) { (has_two_syncs ? second : first).backward(loss, rows.size(0)); });
  });

  for (int index = 0; index < 6; ++index) {
    const Tensor rows = randn({7, 3});
    const auto plain = [](const Tensor& loss) { loss.backward(); };

    reference.step(rows, plain, plain);
    step(part_of({rows}, world.shard(), device())[0]);
  }
  check_close(gan.parameters(), reference.parameters(), 1e-4);
}

TEST_CASE("a GAN that freezes its critic in every step trains as in one process") {
  const auto check = [](const dist::Group& world) {
    for (const bool has_two_syncs : {false, true}) {
      check_gan(world, has_two_syncs, false);
      check_gan(world, has_two_syncs, true);
    }
    check_gan(world, false, true, true);
  };

  check(dist::Group(device()));
  on_ranks(2, check);
}

TEST_CASE("a frozen parameter has a gradient only if some rank trains it") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter({1});
    const Tensor other = parameter({1});
    dist::GradientSync sync(world, {{"weight", weight}, {"other", other}});

    weight.requires_grad_(false);
    sync.backward(sum(weight * other), 1);
    CHECK(!weight.grad().defined());

    weight.requires_grad_(world.rank() == 1);
    sync.backward(sum(weight * other * 6), 1);
    CHECK(weight.grad().item() == 3);
  });
}

TEST_CASE("a sync does not clip by the old gradient of a parameter that it has never trained") {
  const Tensor backbone = parameter({1});
  const Tensor head = parameter({1});
  sum(backbone * 100).backward();
  backbone.requires_grad_(false);

  dist::GradientSync sync(dist::Group(device()), {{"backbone", backbone}, {"head", head}});
  sync.backward(sum(backbone * head * 0.5), 1);
  CHECK(sync.clip_grad_norm(1).item() == 0.5);
}

TEST_CASE("tables and shared parameters that are unfrozen later join the reduction") {
  on_ranks(2, [](const dist::Group& world) {
    nn::Embedding replicated(4, 1, {.sparse = true});
    replicated.to(device());
    const dist::ShardedTable sharded(world, 4, 1);
    const Tensor shared = parameter({1});
    const Tensor head = parameter({1});

    const std::vector<Tensor> late = {replicated.weight, sharded.weight, shared};
    const auto set_trained = [&](bool is_trained) {
      for (const Tensor& tensor : late) {
        tensor.requires_grad_(is_trained).zero_grad();
      }
    };
    set_trained(false);

    dist::GradientSync sync(world.split(std::to_string(world.rank())),
                            {{"head", head}, {"sharded", sharded.weight}});
    sync.share(world, {{"replicated", replicated.weight}, {"shared", shared}});
    const Tensor ids = tensor<int64_t>({world.rank(), 3}, device());

    for (const bool is_trained : {false, true, false, true}) {
      set_trained(is_trained);
      const dist::Fetched fetched = sharded.fetch(ids);
      sync.backward(
          sum(head) + sum(shared) + sum(replicated(ids)) + sum(embedding(fetched.ids, fetched.rows)), 1);

      for (const Tensor& tensor : late) {
        REQUIRE(tensor.grad().defined() == is_trained);
      }
    }

    CHECK(shared.grad().item() == 2);
    CHECK_EQUAL(autograd::sparse_grad(replicated.weight).ids.slice(0, 0, 3), tensor<int64_t>({0, 1, 3}));
    CHECK_EQUAL(replicated.weight.grad().squeeze(1), tensor({1, 1, 0, 2}));
    CHECK_EQUAL(sharded.weight.grad().squeeze(1), tensor({1, 2.f * world.rank()}));
  });
}

TEST_CASE("ranks that unfreeze different parameters are told which") {
  const Outcome outcome = outcome_on_ranks(2, [](const dist::Group& world) {
    const NamedTensors parameters = {{"first", ones({1}, here())}, {"second", ones({1}, here())}};
    dist::GradientSync sync(world, parameters);
    sync.backward({}, 0);

    sync.backward(sum(parameters[world.rank()].tensor.requires_grad_()), 1);
  });

  CHECK(outcome.status != 0);
  CHECK_MESSAGE(contains(outcome.output, "unfreezing 'second'"), outcome.output);
}

}  // namespace
}  // namespace tandem::test
