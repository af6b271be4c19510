#pragma once

#include <tandem/tandem.h>

struct SwiGlu {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T gate, T up) const {
    return gate / (1 + exp(-gate)) * up;
  }
};

/// From a file that nvcc does not compile.
tandem::Tensor host_compiled_swiglu(const tandem::Tensor& gate, const tandem::Tensor& up);
