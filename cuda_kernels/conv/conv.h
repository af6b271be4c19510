#pragma once

#include "../families.h"
#include "cudnn/library.h"

namespace tandem::detail::cuda {

/// Each method but `convolve` is defined beside its kernel.
class Convolutions final : public Family<ConvKernels> {
 public:
  using Family::Family;

  void convolve(const Convolution& convolution) override;
  void pool(const Tensor& out, const Tensor& winners, const Tensor& in, const Windows& windows) override;
  void pool_backward(const Tensor& grad_in, const Tensor& grad_out, const Tensor& winners,
                     const Windows& windows) override;

 private:
  /// As a GEMM on the patches that im2col unfolds, and without the bias.
  void convolve_unfolded(const Convolution& convolution);

  std::unique_ptr<ConvolutionLibrary> library_ = make_cudnn(context_);
};

}  // namespace tandem::detail::cuda
