#pragma once

#include <tandem/core/internal/kernels/conv.h>

#include "descriptor.h"

namespace tandem::detail::cuda::cudnn {

/// The largest power of two, up to the 16 bytes that cuDNN's kernels use, that divides a tensor's address.
int64_t alignment_of(const Tensor& tensor);

/// A convolution in cuDNN's terms, without the addresses of its tensors. It needs no GPU.
class Problem {
 public:
  explicit Problem(const Convolution& convolution);

  /// False if cuDNN has refused it already.
  bool is_described() const { return is_described_; }

  const Descriptor& operation() const { return operation_; }

 private:
  Descriptor input_{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  Descriptor weight_{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  Descriptor output_{CUDNN_BACKEND_TENSOR_DESCRIPTOR};
  Descriptor sliding_{CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR};
  Descriptor operation_;
  bool is_described_;
};

/// The addresses for one run of a Problem.
Descriptor variant_pack(const Convolution& convolution, void* workspace);

}  // namespace tandem::detail::cuda::cudnn
