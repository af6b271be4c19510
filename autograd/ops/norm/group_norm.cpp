#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// A weight or a bias, so that it broadcasts over the pixels of x [N, channels, ...].
Tensor for_each_channel(const char* role, const Tensor& parameter, const Tensor& x) {
  check_floating("group_norm", role, parameter);
  check_same_device("group_norm", x, parameter);
  if (parameter.shape() != Shape{x.size(1)})
    fail("group_norm: input ", x.shape(), " has ", x.size(1), " channels, but the ", role, " is ",
         parameter.shape());

  Shape shape = parameter.shape();
  shape.resize(x.dim() - 1, 1);
  return parameter.reshape(shape);
}

}  // namespace

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  const LayerNormOptions& options) {
  check_floating("group_norm", "input", x);
  if (x.dim() < 2 || groups < 1 || x.size(1) % groups != 0)
    fail("group_norm: input ", x.shape(), " is not [N, channels, ...] with channels in ", groups,
         " equal groups");

  const int64_t group_size = ReducedAxis::of(x.shape(), 1, x.dim()).length / groups;
  const Tensor rows = x.to(DType::float32).reshape({x.size(0) * groups, group_size});

  Tensor y = layer_norm(rows, {}, {}, options).reshape(x.shape());
  if (weight.defined()) y = y * for_each_channel("weight", weight, x);
  if (bias.defined()) y = y + for_each_channel("bias", bias, x);
  return y.to(x.dtype());
}

}  // namespace tandem
