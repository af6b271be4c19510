#pragma once

#include "models/autoencoder.h"
#include "settings.h"

namespace tandem::examples {

/// Collective. The autoencoder's loss over all rows. Warns if the model is of no use, and throws if training
/// has only done harm, as it does on columns of large numbers.
double evaluate_reconstruction(const dist::Group& world, const Autoencoder& model,
                               const Autoencoder& untrained, const data::Dataset& rows,
                               const AutoencoderSettings& settings);

}  // namespace tandem::examples
