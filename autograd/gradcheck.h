#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include <tandem/core/tensor.h>

namespace tandem::autograd {

/// A gradient passes if |backward's - measured| <= atol + rtol * |measured|. Where all of an input's
/// gradient is below 0.01, `atol` shrinks with it.
struct GradcheckOptions {
  /// The step of the central differences. By default it is 1/128, and where that disagrees, steps down to the
  /// smallest that float32's rounding allows. So a nearby kink or a large output is no failure.
  std::optional<double> eps = {};
  double atol = 1e-3;
  double rtol = 1e-3;
};

}  // namespace tandem::autograd

namespace tandem::detail {

using CheckedFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

void gradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
               const autograd::GradcheckOptions& options);

}  // namespace tandem::detail

namespace tandem::autograd {

/// Compares backward with finite differences, for every element of the inputs that require grad, and throws
/// at the first that is wrong. `function` takes a std::vector<Tensor>, and returns a Tensor or a list of
/// them. It gets copies, so `inputs` and their gradients stay as they are.
///
///   autograd::gradcheck([](const auto& x) { return cube(x[0]); }, {randn({3, 4}).requires_grad_()});
template <class Function>
void gradcheck(Function function, const std::vector<Tensor>& inputs, const GradcheckOptions& options = {}) {
  const auto as_list = [&](const std::vector<Tensor>& arguments) -> std::vector<Tensor> {
    const auto outputs = function(arguments);

    if constexpr (std::is_same_v<decltype(outputs), const Tensor>) {
      return {outputs};
    } else {
      return {outputs.begin(), outputs.end()};
    }
  };
  detail::gradcheck(as_list, inputs, options);
}

}  // namespace tandem::autograd
