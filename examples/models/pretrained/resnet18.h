#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// timm/resnet18.a1_in1k
struct ResNet18 : nn::Module {
  static nn::Conv2d conv(int64_t in, int64_t out, int64_t size, int64_t stride) {
    return {in, out, size, {.stride = stride, .padding = size / 2, .bias = false}};
  }

  struct Block : nn::Module {
    nn::Conv2d& conv1;
    nn::BatchNorm& bn1;
    nn::Conv2d& conv2;
    nn::BatchNorm& bn2;
    nn::Sequential& downsample;

    Block(int64_t in, int64_t out)
        : conv1(add("conv1", conv(in, out, 3, out / in))),
          bn1(add("bn1", nn::BatchNorm(out, {.activation = Activation::relu}))),
          conv2(add("conv2", conv(out, out, 3, 1))),
          bn2(add("bn2", nn::BatchNorm(out))),
          downsample(add("downsample", in == out ? nn::Sequential()
                                                 : nn::Sequential{conv(in, out, 1, 2), nn::BatchNorm(out)})) {
    }

    Tensor operator()(const Tensor& x) const { return relu(bn2(conv2(bn1(conv1(x)))) + downsample(x)); }
  };

  nn::Conv2d& conv1 = add("conv1", conv(3, 64, 7, 2));
  nn::BatchNorm& bn1 = add("bn1", nn::BatchNorm(64, {.activation = Activation::relu}));
  nn::Sequential& layer1 = add("layer1", nn::Sequential{Block(64, 64), Block(64, 64)});
  nn::Sequential& layer2 = add("layer2", nn::Sequential{Block(64, 128), Block(128, 128)});
  nn::Sequential& layer3 = add("layer3", nn::Sequential{Block(128, 256), Block(256, 256)});
  nn::Sequential& layer4 = add("layer4", nn::Sequential{Block(256, 512), Block(512, 512)});
  nn::Linear& fc = add("fc", nn::Linear(512, 1000));

  void load_pretrained(const std::string& path) { load_state_dict(load(path)); }

  Tensor operator()(const Tensor& images) const {
    const Tensor x = max_pool2d(bn1(conv1(images)), 3, {.stride = 2, .padding = 1});
    return fc(global_avg_pool2d(layer4(layer3(layer2(layer1(x))))));
  }

  Tensor loss(const Tensor& images, const Tensor& labels) const {
    return cross_entropy((*this)(images), labels);
  }
};

}  // namespace tandem::examples
