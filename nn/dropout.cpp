#include <tandem/autograd/internal/dropout.h>
#include <tandem/nn/dropout.h>

namespace tandem::nn {

Dropout::Dropout(double probability)
    : probability_(detail::checked_probability("dropout", probability)),
      identity_(detail::draw_layer_identity()) {}

Tensor Dropout::operator()(const Tensor& x) const {
  return observed(x,
                  [&] { return is_training() ? detail::dropout_in_layer(x, probability_, identity_) : x; });
}

}  // namespace tandem::nn
