#pragma once

#include <tandem/distributed/checkpoint/find.h>

namespace tandem::detail {

/// Collective. Gives each object its part of the checkpoint. If anything does not fit on any rank, all
/// objects keep their state, and one error lists every mismatch. A `refusal`, which is the same on all ranks,
/// counts as one.
void restore(const char* call, const dist::Group& world, const Found& found,
             const std::vector<Tracked>& items, const std::vector<std::string>& may_change,
             const std::string& refusal);

}  // namespace tandem::detail
