#pragma once

#include <tandem/autograd/sampling.h>
#include <tandem/nn/observable.h>

namespace tandem::nn {

/// `dropout` in training, and nothing in evaluation. Its masks do not depend on which other layers run.
class Dropout : public Observable {
 public:
  explicit Dropout(double probability = 0.5);
  Tensor operator()(const Tensor& x) const;

 private:
  double probability_;
  uint64_t identity_;
};

}  // namespace tandem::nn
