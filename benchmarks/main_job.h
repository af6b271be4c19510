#pragma once

#include <memory>

#include "harness/checks.h"
#include "harness/suite.h"
#include "shared_embedding.h"

namespace tandem::bench {

using examples::Trainer;

/// The defaults of `shared_embedding`, or tiny sizes for a quick run.
inline examples::SharedEmbeddingSettings main_job_settings(const Suite& suite) {
  examples::SharedEmbeddingSettings settings;
  if (!suite.quick()) return settings;

  settings.width = 12;
  settings.batch = 16;
  settings.classifier_batch = 4;
  return settings;
}

/// The example's own trainer, once it has trained like one process on the CPU.
inline std::unique_ptr<Trainer> checked_trainer(const Suite& suite, const examples::TextTask& task,
                                                const examples::SharedEmbeddingSettings& settings) {
  const auto start = [&](const dist::Group& world) {
    manual_seed(0);
    return std::make_unique<Trainer>(world, task, settings);
  };
  const auto loss_after = [](int steps, Trainer& trainer) {
    std::vector<Tensor> losses;
    for (int step = 0; step < steps; ++step) {
      losses = trainer.step(trainer.load());
    }
    return losses[0].item() + losses[1].item();
  };
  const auto common_words = [](const Trainer& trainer) {
    const NoGrad no_grad;
    const auto [rows, ids] = trainer.models.words().fetch(arange(1000, trainer.layout.world.device()));
    return embedding(ids, rows);
  };

  std::unique_ptr<Trainer> trainer = start(suite.world());
  const std::unique_ptr<Trainer> reference = start(dist::Group(Device::cpu()));

  const double early_loss = loss_after(4, *trainer);
  loss_after(4, *reference);
  check_close("the word table", common_words(*trainer), common_words(*reference), 1e-3);

  // A few steps on tiny batches need not lower the loss.
  if (!suite.quick()) check_loss_fell(early_loss, loss_after(50, *trainer));
  return trainer;
}

}  // namespace tandem::bench
