#include "library.h"

namespace tandem::detail::cuda {

std::unique_ptr<ConvolutionLibrary> make_cudnn(const Context&) {
  return nullptr;
}

}  // namespace tandem::detail::cuda
