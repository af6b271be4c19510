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

/// A softmax or its logarithm.
struct SoftmaxForm {
  const char* name;
  void (NormKernels::*forward)(const Tensor&, const Tensor&);
  void (NormKernels::*backward)(const Tensor&, const Tensor&, const Tensor&);
};

Tensor softmax_along(SoftmaxForm form, const Tensor& input, int64_t dim) {
  check_floating(form.name, "input", input);
  if (checked_dim(form.name, dim, input.dim(), input.shape()) != input.dim() - 1)
    return softmax_along(form, input.transpose(dim, -1), -1).transpose(dim, -1);

  const Tensor x = input.contiguous();
  const Tensor y = empty(x.shape(), x.options());
  (backend(x).norm.*form.forward)(y, x);

  return record(form.name, y, {x}, [form, y = Saved(y)](Backward& pass) {
    const Tensor grad_x = pass.buffer(0);
    (backend(grad_x).norm.*form.backward)(grad_x, *y, pass.grad().contiguous());
    pass.give(0, grad_x);
  });
}

/// A weight or a bias, as kernels take it.
Tensor row_parameter(const char* op, const char* role, const Tensor& parameter, const Tensor& x) {
  if (!parameter.defined()) return {};

  check_floating(op, role, parameter);
  check_same_device(op, x, parameter);
  if (parameter.dim() != 1 || parameter.size(0) != x.size(-1)) {
    fail(op, ": input ", x.shape(), " has ", x.size(-1), " features, but the ", role, " is ",
         parameter.shape());
  }
  return parameter.to(DType::float32).contiguous();
}

Tensor normalize_rows(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                      bool centres) {
  check_floating(op, "input", x);
  if (x.dim() == 0) fail(op, ": the input is a scalar, which has no features");
  if (!(eps >= 0)) fail(op, ": eps must not be negative, but is ", eps);

  const RowNorm norm = {.input = x.contiguous(),
                        .weight = row_parameter(op, "weight", weight, x),
                        .bias = row_parameter(op, "bias", bias, x),
                        .eps = static_cast<float>(eps),
                        .means = empty({row_count(x)}, {.device = x.device()}),
                        .scales = empty({row_count(x)}, {.device = x.device()}),
                        .centres = centres};

  const Tensor y = empty(x.shape(), x.options());
  backend(x).norm.layer_norm(y, norm);

  auto backward = [input = Saved(norm.input), weight = Saved(norm.weight), means = norm.means,
                   scales = norm.scales, centres](Backward& pass) {
    const auto buffer = [&](int index) { return pass.wants(index) ? pass.buffer(index) : Tensor(); };
    const RowNormGradients grads = {.input = buffer(0), .weight = buffer(1), .bias = buffer(2)};

    backend(means).norm.layer_norm_backward(
        grads, {.input = *input, .weight = *weight, .means = means, .scales = scales, .centres = centres},
        pass.grad().contiguous());

    pass.give(1, grads.weight);
    pass.give(2, grads.bias);
    pass.give(0, grads.input);
  };
  return record(op, y, {norm.input, norm.weight, norm.bias}, std::move(backward));
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  return softmax_along({"softmax", &NormKernels::softmax, &NormKernels::softmax_backward}, x, dim);
}

Tensor log_softmax(const Tensor& x, int64_t dim) {
  return softmax_along({"log_softmax", &NormKernels::log_softmax, &NormKernels::log_softmax_backward}, x,
                       dim);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const LayerNormOptions& options) {
  return normalize_rows("layer_norm", x, weight, bias, options.eps, /*centres=*/true);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const RMSNormOptions& options) {
  return normalize_rows("rms_norm", x, weight, {}, options.eps, /*centres=*/false);
}

}  // namespace tandem
