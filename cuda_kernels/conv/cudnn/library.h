#pragma once

#include <memory>

#include <tandem/core/internal/kernels/conv.h>

#include "../../context.h"

namespace tandem::detail::cuda {

class ConvolutionLibrary {
 public:
  virtual ~ConvolutionLibrary() = default;

  /// Computes a convolution without its bias. If the library has no engine for it that repeats its bits and
  /// keeps the precision, queues nothing and returns false.
  virtual bool try_convolve(const Convolution& convolution) = 0;
};

/// cuDNN on one GPU, which costs nothing until its first convolution. Null in a build without it.
std::unique_ptr<ConvolutionLibrary> make_cudnn(const Context& context);

}  // namespace tandem::detail::cuda
