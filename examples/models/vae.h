#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// A variational autoencoder of rows of pixels from 0 to 1.
struct Vae : nn::Module {
  nn::Sequential& encoder;
  nn::Sequential& decoder;

  Vae(int64_t pixels, int64_t hidden, int64_t latent)
      : encoder(add("encoder",
                    nn::Sequential{nn::Linear(pixels, hidden), nn::ReLU(), nn::Linear(hidden, 2 * latent)})),
        decoder(add("decoder",
                    nn::Sequential{nn::Linear(latent, hidden), nn::ReLU(), nn::Linear(hidden, pixels)})) {}

  /// The negative ELBO, for pixels and standard normal noise [batch, latent].
  Tensor loss(const Tensor& pixels, const Tensor& noise) const {
    const std::vector<Tensor> halves = split(encoder(pixels), noise.size(1), 1);
    const Tensor& centre = halves[0];
    const Tensor& log_variance = halves[1];

    const Tensor logits = decoder(centre + noise * exp(0.5 * log_variance));
    const Tensor divergence = 0.5 * sum(exp(log_variance) + centre * centre - 1 - log_variance, {1});
    return binary_cross_entropy_with_logits(logits, pixels, {.reduction = Reduction::batchmean}) +
           mean(divergence);
  }
};

}  // namespace tandem::examples
