#pragma once

#include "settings.h"

namespace tandem::examples {

/// Collective. The main job makes its samples before it can resume, and must make them as the saved run did:
/// with the same lines held out, and under no larger budget, since streamed samples have an order of their
/// own.
SharedEmbeddingSettings as_in_saved_run(const dist::Group& world, SharedEmbeddingSettings settings);

/// Speaks on rank 0 if the saved run's held-out lines do not stand for the classes.
void warn_of_unfair_split(const dist::Group& world, const TextTask& task);

}  // namespace tandem::examples
