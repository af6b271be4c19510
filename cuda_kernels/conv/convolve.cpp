// Chooses between cuDNN and our own products, and adds the bias.

#include <tandem/core/internal/elementwise.h>
#include <tandem/core/settings.h>

#include "conv.h"

namespace tandem::detail::cuda {

void Convolutions::convolve(const Convolution& convolution) {
  const ProductKernel wish = product_kernel();
  const bool wants_library = wish == ProductKernel::automatic || wish == ProductKernel::cublaslt;

  if (!(wants_library && library_ && library_->try_convolve(convolution))) convolve_unfolded(convolution);

  if (convolution.bias.defined()) {
    const Tensor& out = convolution.output;
    compute_into(out, MapOp::add, out, convolution.bias.to(out.dtype()));
  }
}

}  // namespace tandem::detail::cuda
