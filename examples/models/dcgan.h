#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

struct DcganOptions {
  int64_t latent = 100;
  int64_t channels = 64;  ///< Of the largest hidden images.
  int64_t doublings = 4;  ///< From 4x4 pixels to the images' size.

  /// With GroupNorm in its place, a sample does not depend on its batch, nor a run on its number of ranks.
  bool batch_norm = true;
};

/// The DCGAN of Radford and others (2016), for colour images from -1 to 1.
struct Dcgan : nn::Module {
  nn::Sequential& generator = add("generator", nn::Sequential());
  nn::Sequential& discriminator = add("discriminator", nn::Sequential());

  explicit Dcgan(const DcganOptions& options = {}) {
    const auto normalize = [&](nn::Sequential& layers, int64_t channels) {
      options.batch_norm ? void(layers.append(nn::BatchNorm(channels)))
                         : void(layers.append(nn::GroupNorm(2, channels)));
    };
    const int64_t most = options.channels << (options.doublings - 1);

    generator.append(nn::ConvTranspose2d(options.latent, most, 4, {.bias = false}));
    for (int64_t channels = most; channels >= options.channels; channels /= 2) {
      const int64_t next = channels > options.channels ? channels / 2 : 3;
      normalize(generator, channels);
      generator.append(nn::ReLU());
      generator.append(nn::ConvTranspose2d(channels, next, 4, {.stride = 2, .padding = 1, .bias = false}));
    }
    generator.append(nn::Tanh());

    for (int64_t channels = options.channels; channels <= most; channels *= 2) {
      const int64_t before = channels > options.channels ? channels / 2 : 3;
      discriminator.append(nn::Conv2d(before, channels, 4, {.stride = 2, .padding = 1, .bias = false}));
      if (channels > options.channels) normalize(discriminator, channels);
      discriminator.append(nn::LeakyReLU(0.2));
    }
    discriminator.append(nn::Conv2d(most, 1, 4, {.bias = false}));

    for (const auto& [name, parameter] : parameters()) {
      if (parameter.dim() == 4) nn::init::normal_(parameter, 0, 0.02);
    }
  }

  /// The discriminator's loss, if the right answer for all `images` is `is_real`.
  Tensor loss(const Tensor& images, bool is_real) const {
    const Tensor logits = discriminator(images);
    return binary_cross_entropy_with_logits(logits, full(logits.shape(), is_real, logits.options()));
  }
};

}  // namespace tandem::examples
