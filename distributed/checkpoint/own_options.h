#pragma once

#include <tandem/distributed/checkpoint/tracked.h>

namespace tandem::detail {

/// Puts into the `saved` state of an optimizer, schedule or loader what `may_change` lets it keep of its
/// `present` one. A loader whose order is then another starts its epoch again.
void keep_own_options(const Tracked& item, const std::vector<std::string>& may_change,
                      const StateDict& present, StateDict& saved);

}  // namespace tandem::detail
