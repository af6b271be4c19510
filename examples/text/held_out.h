#pragma once

#include "plumbing/progress.h"
#include "shared_embedding.h"

// All ranks make these calls together. Each team evaluates its own model, and the other goes along, since it
// owns rows of the tables.
namespace tandem::examples {

/// Prints and reports `accuracy` and `cbow_loss`, on all the held-out lines.
void test_models(const Trainer& trainer, const TextTask& task, const SharedEmbeddingSettings& settings,
                 Report& report);

/// Shows and plots how both models do, now and then, also on a sample of the held-out lines.
class Interim {
 public:
  Interim(const Trainer& trainer, const TextTask& task, const SharedEmbeddingSettings& settings,
          int64_t steps, Report& report);

  /// After each step, with what it returned.
  void add(int64_t step, const Batches& batches, const std::vector<Tensor>& losses, const Progress& progress);

 private:
  const Trainer& trainer_;
  Report& report_;
  bool classifies_;
  int64_t steps_;
  int64_t every_;

  LossCurve classifier_curve_;
  std::vector<data::Batch> contexts_, texts_;
};

}  // namespace tandem::examples
