#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

struct Autoencoder : nn::Module {
  nn::Linear& encoder;
  nn::Linear& decoder;

  Autoencoder(int64_t features, int64_t hidden)
      : encoder(add("encoder", nn::Linear(features, hidden, {.activation = Activation::relu}))),
        decoder(add("decoder", nn::Linear(hidden, features))) {}

  Tensor operator()(const Tensor& x) const { return decoder(encoder(x)); }

  /// Samples of any shape and dtype count as rows of floats.
  Tensor rows_of(const data::Batch& batch) const {
    return batch[0].reshape({batch.size(), encoder.weight.size(1)}).to(DType::float32);
  }

  Tensor loss(const data::Batch& batch) const {
    const Tensor x = rows_of(batch);
    return mse_loss((*this)(x), x);
  }
};

}  // namespace tandem::examples
