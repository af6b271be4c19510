#pragma once

#include "dcgan.h"
#include "gpt.h"

// Training steps with AdamW, on any number of ranks. Each returns this rank's loss.
namespace tandem::examples {

/// Some parameters, and what trains them.
class Descent {
 public:
  Descent(const dist::Group& world, const NamedTensors& parameters, const optim::AdamWOptions& options)
      : sync_(world, parameters), adam_(parameters, options) {}

  Tensor step(const Tensor& loss, int64_t samples) {
    adam_.zero_grad();
    sync_.backward(loss, samples);
    adam_.step();
    return loss.detach();
  }

 private:
  dist::GradientSync sync_;
  optim::AdamW adam_;
};

/// For a model with `loss(x, y)`.
template <class Model>
class ModelTrainer {
 public:
  ModelTrainer(const dist::Group& world, const Model& model, const optim::AdamWOptions& options)
      : model_(model), descent_(world, model.parameters(), options) {}

  Tensor operator()(const Tensor& x, const Tensor& y) { return descent_.step(model_.loss(x, y), x.size(0)); }

 private:
  const Model& model_;
  Descent descent_;
};

template <>
inline Tensor ModelTrainer<Gpt>::operator()(const Tensor& x, const Tensor& y) {
  return descent_.step(model_.head_loss(model_.hidden(x), y), x.size(0));
}

template <>
class ModelTrainer<Dcgan> {
 public:
  ModelTrainer(const dist::Group& world, const Dcgan& gan, const optim::AdamWOptions& options)
      : gan_(gan),
        judged_by_(gan.discriminator.parameters()),
        discriminator_(world, judged_by_, options),
        generator_(world, gan.generator.parameters(), options) {}

  /// `noise` is [N, latent, 1, 1].
  Tensor operator()(const Tensor& images, const Tensor& noise) {
    const Tensor fakes = gan_.generator(noise);
    const Tensor on_real = gan_.loss(images, /*is_real=*/true);
    const Tensor of_discriminator =
        discriminator_.step(on_real + gan_.loss(fakes.detach(), /*is_real=*/false), images.size(0));

    train_discriminator(false);
    const Tensor of_generator = generator_.step(gan_.loss(fakes, /*is_real=*/true), images.size(0));
    train_discriminator(true);

    return of_discriminator + of_generator;
  }

 private:
  void train_discriminator(bool trains) const {
    for (const NamedTensor& parameter : judged_by_)
      parameter.tensor.requires_grad_(trains);
  }

  const Dcgan& gan_;
  NamedTensors judged_by_;
  Descent discriminator_, generator_;
};

}  // namespace tandem::examples
