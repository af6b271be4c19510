#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

Tensor softmax_of_rows(const Tensor& x) {
  const Tensor y = empty(x.shape(), x.options());
  backend(x).norm.softmax(y, x);

  return record("softmax", y, {x}, [y = Saved(y)](Backward& pass) {
    const Tensor grad_x = pass.buffer(0);
    backend(grad_x).norm.softmax_backward(grad_x, *y, pass.grad().contiguous());
    pass.give(0, grad_x);
  });
}

/// A weight or a bias, as kernels take it.
Tensor row_parameter(const char* role, const Tensor& parameter, const Tensor& x) {
  if (!parameter.defined()) return {};

  check_floating("layer_norm", role, parameter);
  check_same_device("layer_norm", x, parameter);
  if (parameter.dim() != 1 || parameter.size(0) != x.size(-1)) {
    fail("layer_norm: input ", x.shape(), " has ", x.size(-1), " features, but the ", role, " is ",
         parameter.shape());
  }
  return parameter.to(DType::float32).contiguous();
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  check_floating("softmax", "input", x);

  if (checked_dim("softmax", dim, x.dim(), x.shape()) == x.dim() - 1) return softmax_of_rows(x.contiguous());
  return softmax_of_rows(x.transpose(dim, -1).contiguous()).transpose(dim, -1);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const LayerNormOptions& options) {
  check_floating("layer_norm", "input", x);
  if (x.dim() == 0) fail("layer_norm: the input is a scalar, which has no features");
  if (!(options.eps >= 0)) fail("layer_norm: eps must not be negative, but is ", options.eps);

  const RowNorm norm = {.input = x.contiguous(),
                        .weight = row_parameter("weight", weight, x),
                        .bias = row_parameter("bias", bias, x),
                        .eps = static_cast<float>(options.eps),
                        .means = empty({row_count(x)}, {.device = x.device()}),
                        .scales = empty({row_count(x)}, {.device = x.device()})};

  const Tensor y = empty(x.shape(), x.options());
  backend(x).norm.layer_norm(y, norm);

  auto backward = [input = Saved(norm.input), weight = Saved(norm.weight), means = norm.means,
                   scales = norm.scales](Backward& pass) {
    const auto buffer = [&](int index) { return pass.wants(index) ? pass.buffer(index) : Tensor(); };
    const RowNormGradients grads = {.input = buffer(0), .weight = buffer(1), .bias = buffer(2)};

    backend(means).norm.layer_norm_backward(
        grads, {.input = *input, .weight = *weight, .means = means, .scales = scales},
        pass.grad().contiguous());

    pass.give(1, grads.weight);
    pass.give(2, grads.bias);
    pass.give(0, grads.input);
  };
  return record("layer_norm", y, {norm.input, norm.weight, norm.bias}, std::move(backward));
}

}  // namespace tandem
