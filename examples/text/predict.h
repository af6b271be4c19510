#pragma once

#include <string>

#include <tandem/core/device.h>

namespace tandem::examples {

/// Prints a line for each line of `path` that is not blank: the label that the classifier in `folder` gives
/// it, a tab, and its probability.
void predict_labels(const std::string& folder, const std::string& path, Device device);

}  // namespace tandem::examples
