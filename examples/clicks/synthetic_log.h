#pragma once

#include "models/dlrm.h"

namespace tandem::examples {

/// 40,000 samples with the fields of a click log. Ids are skewed, and a click depends on two counts, four
/// categories and one pair of categories.
data::Dataset synthetic_log(const DlrmOptions& options);

}  // namespace tandem::examples
