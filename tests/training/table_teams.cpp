#include "table_teams.h"

namespace tandem::test {
namespace {

dist::ShardedTable table_from_seed(uint64_t seed, const dist::Group& owners,
                                   const dist::ShardedTableOptions& options) {
  manual_seed(seed);
  return {owners, vocabulary, width, options};
}

Classifier classifier_from_seed(uint64_t seed) {
  manual_seed(seed);
  return {};
}

}  // namespace

Tensor own_rows_of(const Tensor& whole, const dist::Group& owners) {
  std::vector<int64_t> ids;
  for (int64_t id = owners.rank(); id < whole.size(0); id += owners.size()) {
    ids.push_back(id);
  }
  return embedding(tensor(ids), whole.detach().to(Device::cpu()));
}

TableModels::TableModels(const dist::Group& owners_of_words, const dist::Group& owners_of_output)
    : words(table_from_seed(1, owners_of_words, {.padding_id = 0})),
      mix(width, width),
      output(table_from_seed(2, owners_of_output, {})),
      classifier(classifier_from_seed(3)) {
  mix.to(owners_of_words.device());
  classifier.to(owners_of_words.device());
}

TableTrainer::TableTrainer(const dist::Group& world, const TableLayout& layout, const Recipe& recipe)
    : recipe(recipe),
      role{.predicts = layout.predictors == together || world.rank() < layout.predictors,
           .classifies = world.rank() >= layout.predictors},
      holds_output(role.predicts || layout.world_owns_output),
      team(world.split(role.predicts ? "predictor" : "classifier")),
      models(layout.is_sharded ? world : dist::Group(world.device()), layout.world_owns_output ? world
                                                                      : layout.is_sharded
                                                                          ? team
                                                                          : dist::Group(world.device())),
      sync(team, parameters(), recipe.sync),
      optimizer(optimizer_for(parameters(), recipe.with_adam)) {
  sync.share(world, models.words.parameters("words.table"));
  sync.share(world, models.mix.parameters("words.mix"));
}

NamedTensors TableTrainer::parameters() const {
  NamedTensors all = models.words.parameters("words.table");
  const auto add = [&](const NamedTensors& more) { all.insert(all.end(), more.begin(), more.end()); };

  add(models.mix.parameters("words.mix"));
  if (holds_output) add(models.output.parameters("predictor.output"));
  if (role.classifies) add(models.classifier.parameters("classifier"));
  return all;
}

Batch TableTrainer::part(const Batch& global, bool for_predictor) const {
  const bool trains_it = for_predictor ? role.predicts : role.classifies;
  return trains_it ? part_of(global, team.shard(), team.device()) : part_of(samples(0, 0), {}, team.device());
}

void TableTrainer::add_micro_batch(const Batch& predicted, const Batch& classified, bool is_last) {
  std::vector<dist::Lookup> lookups = {{models.words, predicted[0]}, {models.words, classified[0]}};
  if (holds_output) lookups.push_back({models.output, predicted[1]});

  const std::vector<dist::Fetched> fetched = dist::fetch(lookups);
  const auto bags = [&](int lookup) {
    return models.mix(embedding_bag(fetched[lookup].ids, fetched[lookup].rows));
  };

  Tensor predictor_loss;
  Tensor classifier_loss;
  if (role.predicts) {
    const Tensor scores = sum(bags(0) * embedding(fetched[2].ids, fetched[2].rows), {1});
    predictor_loss = binary_cross_entropy_with_logits(scores, predicted[2]);
  }
  if (role.classifies) {
    classifier_loss =
        cross_entropy(models.classifier.output(models.classifier.hidden(bags(1))), classified[3]);
  }

  const auto count_of = [&](const Batch& batch) {
    return full({}, batch[0].size(0), {.device = recipe.count_on_device ? team.device() : Device::cpu()});
  };
  const Tensor counts[] = {count_of(predicted), count_of(classified)};

  const auto add = [&](std::initializer_list<dist::CountedLoss> losses) {
    is_last ? sync.backward(losses) : sync.accumulate(losses);
  };
  const dist::CountedLoss first = {predictor_loss, counts[0]};
  const dist::CountedLoss second = {classifier_loss, counts[1]};

  role.predicts&& role.classifies ? add({first, second}) : add({role.predicts ? first : second});
}

void TableTrainer::step(const Batch& predicted, const Batch& classified) {
  optimizer->zero_grad();

  for (int index = 0; index < recipe.micro_batches; ++index) {
    const Shard shard = {index, recipe.micro_batches};
    add_micro_batch(part_of(predicted, shard, team.device()), part_of(classified, shard, team.device()),
                    index + 1 == recipe.micro_batches);
  }

  if (recipe.max_norm > 0) norm = sync.clip_grad_norm(recipe.max_norm);
  optimizer->step();
}

void TableTrainer::check_against(const Models& reference) const {
  NamedTensors expected = reference.parameters();

  for (auto& [name, tensor] : expected) {
    if (name == "words.table.weight") tensor = own_rows_of(tensor, models.words.group());
    if (name == "predictor.output.weight") tensor = own_rows_of(tensor, models.output.group());
  }

  check_close(parameters(), expected, 1e-4);
  CHECK_NOTHROW(sync.check_replicas());
}

void check_tables_against_one_process(const dist::Group& world, const TableLayout& layout,
                                      const Recipe& recipe) {
  Models reference({}, Device::cpu(), recipe.with_adam);
  const Tensor reference_norm = train_in_one_process(reference, recipe);

  TableTrainer trainer(world, layout, recipe);
  for (int step = 0; step < recipe.steps; ++step) {
    trainer.step(trainer.part(batch_at(step, true), true), trainer.part(batch_at(step, false), false));
  }

  trainer.check_against(reference);
  if (recipe.max_norm > 0) CHECK_CLOSE(trainer.norm, reference_norm, 1e-4);
}

}  // namespace tandem::test
