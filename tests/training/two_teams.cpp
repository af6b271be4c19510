#include "two_teams.h"

#include <algorithm>

namespace tandem::test {
namespace {

void append(NamedTensors& all, const NamedTensors& more) {
  all.insert(all.end(), more.begin(), more.end());
}

template <class Module>
Module seeded(uint64_t seed) {
  manual_seed(seed);
  return Module();
}

Role role_of(const dist::Group& world, int predictors) {
  return {.predicts = world.rank() < predictors, .classifies = world.rank() >= predictors};
}

}  // namespace

Batch batch_at(int step, bool for_predictor) {
  return samples(2 * step + (for_predictor ? 1 : 0), for_predictor ? 12 - step % 11 : 1 + step % 9);
}

Tensor train_in_one_process(Models& models, const Recipe& recipe) {
  Tensor norm;

  for (int step = 0; step < recipe.steps; ++step) {
    models.optimizer->zero_grad();
    if (models.role.predicts) models.predictor.loss(models.words, batch_at(step, true)).backward();
    if (models.role.classifies) models.classifier.loss(models.words, batch_at(step, false)).backward();

    if (recipe.max_norm > 0) norm = optim::clip_grad_norm(models.parameters(), recipe.max_norm);
    models.optimizer->step();
  }
  return norm;
}

Tensor Predictor::loss(const Words& words, const Batch& batch) const {
  return binary_cross_entropy_with_logits(sum(words(batch[0]) * output(batch[1]), {1}), batch[2]);
}

Tensor Classifier::loss(const Words& words, const Batch& batch) const {
  return cross_entropy(output(hidden(words(batch[0]))), batch[3]);
}

Batch samples(uint64_t seed, int64_t rows) {
  Generator random(seed);

  return {random.integers({rows, 3}, 0, vocabulary), random.integers({rows}, 0, vocabulary),
          random.integers({rows}, 0, 2).to(DType::float32), random.integers({rows}, 0, 3)};
}

Batch part_of(const Batch& batch, Shard shard, Device device) {
  const auto bound = [&](int64_t index) {
    return batch[0].size(0) * index * index / shard.count / shard.count;
  };

  Batch part;
  for (const Tensor& field : batch) {
    part.push_back(field.slice(0, bound(shard.index), bound(shard.index + 1)).to(device));
  }
  return part;
}

Models::Models(Role role, Device device, bool with_adam, uint64_t seed)
    : role(role),
      words(seeded<Words>(seed)),
      predictor(seeded<Predictor>(2)),
      classifier(seeded<Classifier>(3)) {
  words.to(device);
  predictor.to(device);
  classifier.to(device);

  optimizer = optimizer_for(parameters(), with_adam);
}

std::unique_ptr<optim::Optimizer> optimizer_for(const NamedTensors& parameters, bool with_adam) {
  if (with_adam)
    return std::make_unique<optim::Adam>(parameters, optim::AdamOptions{.lr = 0.01, .lazy = true});

  const optim::SGDOptions options = {.lr = 0.05, .momentum = 0.9, .weight_decay = 0.01, .lazy = true};
  return std::make_unique<optim::SGD>(parameters, options);
}

NamedTensors Models::parameters() const {
  NamedTensors all = words.parameters("words");
  if (role.predicts) append(all, predictor.parameters("predictor"));
  if (role.classifies) append(all, classifier.parameters("classifier"));
  return all;
}

// Only rank 0 starts with the reference's word table, so the others depend on the broadcast.
Trainer::Trainer(const dist::Group& world, int predictors, const Recipe& recipe)
    : recipe(recipe),
      models(role_of(world, predictors), world.device(), recipe.with_adam, 1 + 10 * world.rank()),
      team(world.split(models.role.predicts ? "predictor" : "classifier")),
      sync(team, models.parameters(), recipe.sync) {
  sync.share(world, models.words.parameters("words"));
}

Tensor Trainer::step(const Batch& batch) {
  models.optimizer->zero_grad();
  Tensor loss;
  Batch part;

  for (int index = 0; index < recipe.micro_batches; ++index) {
    if (recipe.micro_batches > 1) part = part_of(batch, {index, recipe.micro_batches}, team.device());
    const Batch& micro_batch = part.empty() ? batch : part;

    loss = models.role.predicts ? models.predictor.loss(models.words, micro_batch)
                                : models.classifier.loss(models.words, micro_batch);

    const int64_t rows = micro_batch[0].size(0);
    const Tensor rows_on_device = recipe.count_on_device ? full({}, rows, here(DType::int64)) : Tensor();
    const Operand count = recipe.count_on_device ? Operand(rows_on_device) : Operand(rows);

    if (index + 1 < recipe.micro_batches) {
      sync.accumulate(loss, count);
    } else {
      sync.backward(loss, count);
    }
  }

  if (recipe.max_norm > 0) norm = sync.clip_grad_norm(recipe.max_norm);
  models.optimizer->step();
  return loss;
}

void check_against_one_process(const dist::Group& world, int predictors, const Recipe& recipe) {
  Models reference({.predicts = predictors > 0, .classifies = predictors < world.size()}, Device::cpu(),
                   recipe.with_adam);
  const Tensor reference_norm = train_in_one_process(reference, recipe);

  Trainer trainer(world, predictors, recipe);
  for (int step = 0; step < recipe.steps; ++step) {
    trainer.step(part_of(batch_at(step, trainer.models.role.predicts), trainer.team.shard(), world.device()));
  }

  check_close(trainer.models.parameters(), reference.parameters(), 1e-4);
  CHECK_NOTHROW(trainer.sync.check_replicas());

  if (recipe.max_norm > 0) {
    CHECK(reference_norm.item() > recipe.max_norm);
    CHECK_CLOSE(trainer.norm, reference_norm, 1e-4);
  }
}

void check_close(const NamedTensors& actual, const NamedTensors& expected, double tolerance) {
  for (const NamedTensor& named : actual) {
    const auto counterpart = std::find_if(expected.begin(), expected.end(),
                                          [&](const NamedTensor& other) { return other.name == named.name; });

    INFO(named.name);
    REQUIRE(counterpart != expected.end());
    CHECK_CLOSE(named.tensor.detach(), counterpart->tensor.detach(), tolerance);
  }
}

}  // namespace tandem::test
