#pragma once

#include <tandem/nn/image_layers.h>
#include <tandem/nn/layers.h>

namespace tandem::examples {

/// A 3x3 convolution, BatchNorm and ReLU. A bias would be cancelled by the BatchNorm.
struct ConvBlock : nn::Module {
  nn::Conv2d& conv;
  nn::BatchNorm& norm;

  ConvBlock(int64_t inputs, int64_t outputs)
      : conv(add("conv", nn::Conv2d(inputs, outputs, 3, {.padding = 1, .bias = false}))),
        norm(add("norm", nn::BatchNorm(outputs, {.activation = Activation::relu}))) {}

  Tensor operator()(const Tensor& x) const { return norm(conv(x)); }
};

struct ResidualBlock : nn::Module {
  ConvBlock& first;
  ConvBlock& second;

  explicit ResidualBlock(int64_t channels)
      : first(add("first", ConvBlock(channels, channels))),
        second(add("second", ConvBlock(channels, channels))) {}

  Tensor operator()(const Tensor& x) const { return x + second(first(x)); }
};

struct Scale : nn::Module {
  double factor;

  explicit Scale(double factor) : factor(factor) {}
  Tensor operator()(const Tensor& x) const { return x * factor; }
};

// The order in which arguments are evaluated is the compiler's choice, and first weights are drawn in it. So
// these append their layers one by one. `image` is [channels, height, width].

inline nn::Sequential small_network(const Shape& image, int64_t classes) {
  nn::Sequential model;
  model.append(ConvBlock(image[0], 32));
  model.append(nn::MaxPool2d(2));
  model.append(ConvBlock(32, 64));
  model.append(nn::MaxPool2d(2));

  model.append(nn::Flatten());
  model.append(nn::Linear(64 * (image[1] / 4) * (image[2] / 4), 128, {.activation = Activation::relu}));
  model.append(nn::Linear(128, classes));
  return model;
}

/// David Page's network for CIFAR-10.
inline nn::Sequential resnet9(const Shape& image, int64_t classes) {
  nn::Sequential model;
  model.append(ConvBlock(image[0], 64));

  for (const int64_t channels : {128, 256, 512}) {
    model.append(ConvBlock(channels / 2, channels));
    model.append(nn::MaxPool2d(2));
    if (channels != 256) model.append(ResidualBlock(channels));
  }

  model.append(nn::GlobalMaxPool2d());
  model.append(nn::Linear(512, classes, {.bias = false}));
  model.append(Scale(0.125));
  return model;
}

}  // namespace tandem::examples
