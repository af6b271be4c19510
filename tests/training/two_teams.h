#pragma once

#include <string>
#include <vector>

#include "support/ranks.h"

// A miniature of the main job: two models on one word table, trained by any layout of ranks or, as the
// reference, by one process that knows nothing of GradientSync.
namespace tandem::test {

using Batch = std::vector<Tensor>;

inline constexpr int64_t vocabulary = 40;
inline constexpr int64_t width = 4;

inline Tensor parameter(Shape shape = {2}) {
  return ones(std::move(shape), here()).requires_grad_();
}

/// What both teams hold: a row-sparse table and a dense layer.
struct Words : nn::Module {
  nn::EmbeddingBag& table =
      add("table", nn::EmbeddingBag(vocabulary, width, {.padding_id = 0, .sparse = true}));
  nn::Linear& mix = add("mix", nn::Linear(width, width));

  Tensor operator()(const Tensor& ids) const { return mix(table(ids)); }
};

/// Has nothing but a row-sparse table of its own.
struct Predictor : nn::Module {
  nn::Embedding& output = add("output", nn::Embedding(vocabulary, width, {.sparse = true}));

  Tensor loss(const Words& words, const Batch& batch) const;
};

struct Classifier : nn::Module {
  nn::Linear& hidden = add("hidden", nn::Linear(width, 6, {.activation = Activation::relu}));
  nn::Linear& output = add("output", nn::Linear(6, 3));

  Tensor loss(const Words& words, const Batch& batch) const;
};

/// `rows` samples that depend on `seed` alone, on the CPU: bags, target words, 0/1 answers and classes.
Batch samples(uint64_t seed, int64_t rows);

/// A model's global batch. Sizes vary from step to step, down to fewer rows than there are ranks.
Batch batch_at(int step, bool for_predictor);

/// One of the unequal parts of `batch`, on `device`. With few rows, the first parts are empty.
Batch part_of(const Batch& batch, Shard shard, Device device);

/// Which models a process trains.
struct Role {
  bool predicts = true;
  bool classifies = true;
};

/// Lazy Adam, or lazy SGD, which unlike Adam shows a gradient that is off by a factor.
std::unique_ptr<optim::Optimizer> optimizer_for(const NamedTensors& parameters, bool with_adam);

/// The models with their first weights, and an optimizer for those that `role` trains.
struct Models {
  Models(Role role, Device device, bool with_adam, uint64_t seed = 1);

  NamedTensors parameters() const;

  Role role;
  Words words;
  Predictor predictor;
  Classifier classifier;
  std::unique_ptr<optim::Optimizer> optimizer;
};

struct Recipe {
  int steps = 50;
  bool with_adam = false;
  double max_norm = 0;  ///< 0: no clipping.
  int micro_batches = 1;
  bool count_on_device = false;
  dist::GradientSyncOptions sync = {};
};

/// Returns the last step's norm, if it clips.
Tensor train_in_one_process(Models& models, const Recipe& recipe);

/// A rank's place in a world whose first `predictors` ranks train the predictor, and the rest the classifier.
struct Trainer {
  Trainer(const dist::Group& world, int predictors, const Recipe& recipe);

  /// From zero_grad to the optimizer's step, on this rank's part of its team's batch. Returns the loss.
  Tensor step(const Batch& batch);

  Recipe recipe;
  Models models;
  dist::Group team;
  dist::GradientSync sync;
  Tensor norm;  ///< Before the last step's clipping.
};

/// Trains in that layout and in one process, and checks that the weights agree and the replicas are
/// identical.
void check_against_one_process(const dist::Group& world, int predictors, const Recipe& recipe = {});

/// Each of `actual` is close to the tensor of its name in `expected`.
void check_close(const NamedTensors& actual, const NamedTensors& expected, double tolerance);

}  // namespace tandem::test
