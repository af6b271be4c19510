#include "resuming.h"

#include <algorithm>
#include <cstdio>

#include <tandem/core/factories.h>
#include <tandem/distributed/checkpoint.h>

namespace tandem::examples {
namespace {

/// The `--memory-budget` of which each loader had half.
int64_t saved_megabytes(const SharedEmbeddingSettings& settings) {
  const auto of_loader = [&](const char* item) {
    return dist::load_checkpoint(settings.checkpoint, item).at("memory_budget").item<int64_t>();
  };

  try {
    return 2 * std::max(of_loader("world/contexts"), of_loader("world/texts")) >> 20;
  } catch (const Error&) {
    return settings.memory_megabytes;  // `resume` will say what is wrong with that folder
  }
}

}  // namespace

SharedEmbeddingSettings as_in_saved_run(const dist::Group& world, SharedEmbeddingSettings settings) {
  if (settings.checkpoint.empty()) return settings;

  std::optional<dist::Fingerprints> saved = dist::load_fingerprints(settings.checkpoint);

  if (saved && !settings.lets_change("held_out")) {
    const bool is_staggered = (*saved)["held_out"] == to_string(HoldingOut::staggered);
    settings.task.holding_out = is_staggered ? HoldingOut::staggered : HoldingOut::tenth;
  }

  // Only one rank loads them, since that may warn.
  const Tensor megabytes = tensor<int64_t>({settings.memory_megabytes});
  if (saved && world.rank() == 0 && !settings.lets_change("memory_budget")) {
    megabytes.fill_(std::min(settings.memory_megabytes, saved_megabytes(settings)));
  }
  world.broadcast(megabytes, 0);

  settings.memory_megabytes = megabytes.item<int64_t>();
  return settings;
}

void warn_of_unfair_split(const dist::Group& world, const TextTask& task) {
  if (world.rank() != 0 || !task.labels.is_unfair) return;

  std::fputs(
      "warning: the saved run holds out every tenth line, which keeps step with the labels, so the "
      "accuracy will mislead; a new run would choose other lines\n",
      stderr);
}

}  // namespace tandem::examples
