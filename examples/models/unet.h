#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// A U-Net of three levels, which gives each pixel of a colour image a class.
struct UNet : nn::Module {
  nn::ModuleList<nn::Sequential>& down = add("down", nn::ModuleList<nn::Sequential>());
  nn::ModuleList<nn::Sequential>& up = add("up", nn::ModuleList<nn::Sequential>());
  nn::Conv2d& head;

  UNet(int64_t channels, int64_t classes) : head(add("head", nn::Conv2d(channels, classes, 1))) {
    down.append(block(3, channels));
    down.append(block(channels, 2 * channels));
    down.append(block(2 * channels, 4 * channels));
    up.append(block(6 * channels, 2 * channels));
    up.append(block(3 * channels, channels));
  }

  static nn::Sequential block(int64_t in, int64_t out) {
    return nn::Sequential{
        nn::Conv2d(in, out, 3, {.padding = 1, .bias = false}),  nn::GroupNorm(2, out), nn::SiLU(),
        nn::Conv2d(out, out, 3, {.padding = 1, .bias = false}), nn::GroupNorm(2, out), nn::SiLU()};
  }

  Tensor operator()(const Tensor& images) const {
    std::vector<Tensor> skips;
    for (const nn::Sequential& level : down)
      skips.push_back(level(skips.empty() ? images : max_pool2d(skips.back(), 2)));

    Tensor x = skips.back();
    for (const nn::Sequential& level : up) {
      skips.pop_back();
      x = level(cat({interpolate(x, {.scale_factor = 2, .mode = Interpolation::bilinear}), skips.back()}, 1));
    }
    return head(x);
  }

  /// `labels` is [N, height, width].
  Tensor loss(const Tensor& images, const Tensor& labels) const {
    return cross_entropy((*this)(images), labels, {.dim = 1});
  }
};

}  // namespace tandem::examples
