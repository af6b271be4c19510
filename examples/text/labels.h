#pragma once

#include <optional>

#include "texts.h"

namespace tandem::examples {

/// What one pass over a labelled corpus tells.
struct LabelSurvey {
  HoldingOut holding_out = HoldingOut::tenth;

  /// Whether `holding_out` was given, and is so unfair to some classes that another would have been chosen.
  bool is_unfair = false;

  std::string fingerprint = {};  ///< Of every text and label.
};

/// Unless it is `given`, every tenth text is held out if that is fair to all classes.
LabelSurvey survey_labels(const data::Corpus& corpus, std::optional<HoldingOut> given);

}  // namespace tandem::examples
