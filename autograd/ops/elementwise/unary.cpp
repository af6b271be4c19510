#include <cmath>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/math_ops.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// For a functor whose backward takes the gradient and the input.
Tensor activation(const char* name, MapOp forward, MapOp backward, const Tensor& x) {
  return record(name, compute(name, forward, x), {x}, [name, backward, x = Saved(x)](Backward& pass) {
    pass.give(0, compute(name, backward, pass.grad(), *x));
  });
}

Tensor rounding(const char* name, MapOp kind, const Tensor& x) {
  if (!is_floating(x.dtype())) return x.clone();

  return record(name, compute(name, kind, x), {x},
                [](Backward& pass) { pass.give(0, pass.buffer(0).fill_(0)); });
}

}  // namespace

Tensor operator-(const Tensor& x) {
  if (!is_floating(x.dtype())) return 0 - x;

  return record("negate", compute("negate", MapOp::neg, x), {x},
                [](Backward& pass) { pass.give(0, -pass.grad()); });
}

Tensor abs(const Tensor& x) {
  if (x.dtype() == DType::int64 || x.dtype() == DType::int32) return maximum(x, -x);

  return record("abs", compute("abs", MapOp::abs, x), {x}, [x = Saved(x)](Backward& pass) {
    pass.give(0, pass.grad() * compute("abs", MapOp::sign, *x));
  });
}

Tensor exp(const Tensor& x) {
  const Tensor y = compute("exp", MapOp::exp, x);
  return record("exp", y, {x}, [y = Saved(y)](Backward& pass) { pass.give(0, pass.grad() * *y); });
}

Tensor log(const Tensor& x) {
  const Tensor y = compute("log", MapOp::log, x);
  return record("log", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() / *x); });
}

Tensor sqrt(const Tensor& x) {
  const Tensor y = compute("sqrt", MapOp::sqrt, x);
  return record("sqrt", y, {x}, [y = Saved(y)](Backward& pass) { pass.give(0, pass.grad() / (2 * *y)); });
}

Tensor sin(const Tensor& x) {
  const Tensor y = compute("sin", MapOp::sin, x);
  return record("sin", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() * cos(*x)); });
}

Tensor cos(const Tensor& x) {
  const Tensor y = compute("cos", MapOp::cos, x);
  return record("cos", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() * -sin(*x)); });
}

Tensor tanh(const Tensor& x) {
  const Tensor y = compute("tanh", MapOp::tanh, x);

  return record("tanh", y, {x}, [y = Saved(y)](Backward& pass) {
    pass.give(0, compute("tanh", MapOp::tanh_backward, pass.grad(), *y));
  });
}

Tensor sigmoid(const Tensor& x) {
  const Tensor y = compute("sigmoid", MapOp::sigmoid, x);

  return record("sigmoid", y, {x}, [y = Saved(y)](Backward& pass) {
    pass.give(0, compute("sigmoid", MapOp::sigmoid_backward, pass.grad(), *y));
  });
}

Tensor relu(const Tensor& x) {
  const Tensor y = compute("relu", MapOp::relu, x);
  return mark_rectified(
      record("relu", y, {x}, [y = Saved(y)](Backward& pass) { pass.give(0, masked_grad(pass, *y)); }));
}

Tensor softplus(const Tensor& x) {
  const Tensor y = compute("softplus", MapOp::softplus, x);
  return record("softplus", y, {x},
                [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() * sigmoid(*x)); });
}

Tensor gelu(const Tensor& x) {
  return activation("gelu", MapOp::gelu, MapOp::gelu_backward, x);
}

Tensor gelu_tanh(const Tensor& x) {
  return activation("gelu_tanh", MapOp::gelu_tanh, MapOp::gelu_tanh_backward, x);
}

Tensor silu(const Tensor& x) {
  return activation("silu", MapOp::silu, MapOp::silu_backward, x);
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  check_floating("leaky_relu", "input", x);
  const Tensor y = compute("leaky_relu", MapOp::leaky_relu, x, negative_slope);

  return record("leaky_relu", y, {x}, [x = Saved(x), negative_slope](Backward& pass) {
    pass.give(0, compute("leaky_relu", MapOp::leaky_relu_backward, pass.grad(), *x, negative_slope));
  });
}

Tensor rsqrt(const Tensor& x) {
  const Tensor y = compute("rsqrt", MapOp::rsqrt, x);
  return record("rsqrt", y, {x},
                [y = Saved(y)](Backward& pass) { pass.give(0, -0.5 * pass.grad() * (*y * *y * *y)); });
}

Tensor log1p(const Tensor& x) {
  const Tensor y = compute("log1p", MapOp::log1p, x);
  return record("log1p", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() / (1 + *x)); });
}

Tensor erf(const Tensor& x) {
  return record("erf", compute("erf", MapOp::erf, x), {x},
                [x = Saved(x)](Backward& pass) { pass.give(0, M_2_SQRTPI * exp(-(*x * *x)) * pass.grad()); });
}

Tensor floor(const Tensor& x) {
  return rounding("floor", MapOp::floor, x);
}

Tensor ceil(const Tensor& x) {
  return rounding("ceil", MapOp::ceil, x);
}

Tensor round(const Tensor& x) {
  return rounding("round", MapOp::round, x);
}

Tensor trunc(const Tensor& x) {
  return rounding("trunc", MapOp::trunc, x);
}

}  // namespace tandem
