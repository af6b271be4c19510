#pragma once

#include <tandem/data/internal/find_files.h>

namespace tandem::detail {

/// Throws if one of the files that are not read seems to hold more of the same data.
void check_nothing_passed_over(const Listing& listing, const NameFilter& is_wanted,
                               const NameFilter& is_near_miss);

}  // namespace tandem::detail
