#pragma once

#include "support/testing.h"

namespace tandem::test {

inline Tensor leaf(std::initializer_list<float> values) {
  return tensor(values, device()).requires_grad_();
}

}  // namespace tandem::test
