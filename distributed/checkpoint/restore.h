#pragma once

#include <tandem/distributed/checkpoint/find.h>

namespace tandem::detail {

/// Collective. Gives each object its part of the checkpoint. If anything does not fit on any rank, all
/// objects keep their state, and one error lists every mismatch.
void restore(const char* call, const dist::Group& world, const Found& found,
             const std::vector<Tracked>& items);

}  // namespace tandem::detail
