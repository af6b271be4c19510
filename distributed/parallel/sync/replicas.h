#pragma once

#include <string>

#include <tandem/distributed/gradient_sync.h>

// Comparing the ranks' copies of a model. Both functions are collective, and give all ranks one answer: a
// line for each finding, or nothing.
namespace tandem::detail {

/// Where a rank's names, order, shapes, dtypes or options are not those of the first rank.
std::string layout_mismatches(const char* call, const dist::Group& group, const NamedTensors& parameters,
                              const dist::GradientSyncOptions& options);

/// Where a rank's values are not those of the first rank, bit for bit.
std::string value_mismatches(const dist::Group& group, const NamedTensors& parameters);

}  // namespace tandem::detail
