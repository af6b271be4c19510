#include <array>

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

/// For `x`, whose values may be still unwritten.
RowNorm row_norm(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                 bool centres) {
  check_floating(op, "input", x);
  if (x.dim() == 0) fail(op, ": the input is a scalar, which has no features");
  if (!(eps >= 0)) fail(op, ": eps must not be negative, but is ", eps);

  return {.input = x.contiguous(),
          .weight = row_parameter(op, "weight", weight, x),
          .bias = row_parameter(op, "bias", bias, x),
          .eps = static_cast<float>(eps),
          .means = empty({row_count(x)}, {.device = x.device()}),
          .scales = empty({row_count(x)}, {.device = x.device()}),
          .centres = centres};
}

/// For an op whose inputs 1 and 2 are the weight and the bias.
class RowNormBackward {
 public:
  explicit RowNormBackward(const RowNorm& norm)
      : input_(norm.input),
        weight_(norm.weight),
        means_(norm.means),
        scales_(norm.scales),
        centres_(norm.centres) {}

  /// Gives the parameters their gradients, and writes `grad_input` if there is one.
  void run(Backward& pass, const Tensor& grad_input, const Tensor& grad, const Tensor& residual = {}) const {
    const auto buffer = [&](int index) { return pass.wants(index) ? pass.buffer(index) : Tensor(); };
    const RowNormGradients grads = {grad_input, buffer(1), buffer(2), residual};

    backend(grad).norm.layer_norm_backward(
        grads,
        {.input = *input_, .weight = *weight_, .means = *means_, .scales = *scales_, .centres = centres_},
        grad.contiguous());

    pass.give(1, grads.weight);
    pass.give(2, grads.bias);
  }

 private:
  Saved input_, weight_, means_, scales_;
  bool centres_;
};

Tensor normalize_rows(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                      bool centres) {
  const RowNorm norm = row_norm(op, x, weight, bias, eps, centres);
  const Tensor y = empty(x.shape(), x.options());
  backend(x).norm.layer_norm(y, norm);

  return record(op, y, {norm.input, norm.weight, norm.bias}, [saved = RowNormBackward(norm)](Backward& pass) {
    const Tensor grad_x = pass.wants(0) ? pass.buffer(0) : Tensor();
    saved.run(pass, grad_x, pass.grad());
    pass.give(0, grad_x);
  });
}

NormalizedSum normalize_sum(const char* op, const Tensor& a, const Tensor& b, const Tensor& weight,
                            const Tensor& bias, double eps, bool centres) {
  if (b.defined()) {
    check_same_device(op, a, b);
    if (a.shape() != b.shape()) fail(op, ": the terms ", a.shape(), " and ", b.shape(), " differ in shape");
  }
  const TensorOptions options = {.dtype = b.defined() ? common_dtype(op, a, b) : a.dtype(),
                                 .device = a.device()};

  RowNorm norm = row_norm(op, b.defined() ? empty(a.shape(), options) : a, weight, bias, eps, centres);
  if (b.defined()) {
    norm.a = a.to(options.dtype).contiguous();
    norm.b = b.to(options.dtype).contiguous();
  }

  const Tensor y = empty(a.shape(), options);
  backend(a).norm.layer_norm(y, norm);

  auto backward = [saved = RowNormBackward(norm)](Backward& pass) {
    Tensor grad_sum = pass.has_grad(0) ? pass.grad(0) : Tensor();

    if (pass.has_grad(1)) {
      // Not a buffer, since both terms get it.
      const Tensor& grad = pass.grad(1);
      const Tensor total = pass.wants(0) || pass.wants(3) ? empty(grad.shape(), grad.options()) : Tensor();

      saved.run(pass, total, grad, grad_sum.defined() ? grad_sum.contiguous() : Tensor());
      grad_sum = total;
    }
    pass.give(0, grad_sum);
    pass.give(3, grad_sum);
  };

  const Tensor& first = b.defined() ? norm.a : norm.input;
  const auto [sum, normalized] =
      record(op, std::array{norm.input, y}, {first, norm.weight, norm.bias, norm.b}, std::move(backward));
  return {sum, normalized};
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

NormalizedSum add_layer_norm(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias,
                             const LayerNormOptions& options) {
  return normalize_sum("add_layer_norm", a, b, weight, bias, options.eps, /*centres=*/true);
}

NormalizedSum add_rms_norm(const Tensor& a, const Tensor& b, const Tensor& weight,
                           const RMSNormOptions& options) {
  return normalize_sum("add_rms_norm", a, b, weight, {}, options.eps, /*centres=*/false);
}

}  // namespace tandem
