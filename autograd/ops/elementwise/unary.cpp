#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/ops.h>

namespace tandem {

using namespace autograd;
using namespace detail;

Tensor operator-(const Tensor& x) {
  if (!is_floating(x.dtype())) return 0 - x;

  return record("negate", compute("negate", UnaryOp::neg, x), {x},
                [](Backward& pass) { pass.give(0, -pass.grad()); });
}

Tensor abs(const Tensor& x) {
  if (x.dtype() == DType::int64 || x.dtype() == DType::int32) return maximum(x, -x);

  return record("abs", compute("abs", UnaryOp::abs, x), {x}, [x = Saved(x)](Backward& pass) {
    pass.give(0, pass.grad() * compute("abs", UnaryOp::sign, *x));
  });
}

Tensor exp(const Tensor& x) {
  const Tensor y = compute("exp", UnaryOp::exp, x);
  return record("exp", y, {x}, [y = Saved(y)](Backward& pass) { pass.give(0, pass.grad() * *y); });
}

Tensor log(const Tensor& x) {
  const Tensor y = compute("log", UnaryOp::log, x);
  return record("log", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() / *x); });
}

Tensor sqrt(const Tensor& x) {
  const Tensor y = compute("sqrt", UnaryOp::sqrt, x);
  return record("sqrt", y, {x}, [y = Saved(y)](Backward& pass) { pass.give(0, pass.grad() / (2 * *y)); });
}

Tensor sin(const Tensor& x) {
  const Tensor y = compute("sin", UnaryOp::sin, x);
  return record("sin", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() * cos(*x)); });
}

Tensor cos(const Tensor& x) {
  const Tensor y = compute("cos", UnaryOp::cos, x);
  return record("cos", y, {x}, [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() * -sin(*x)); });
}

Tensor tanh(const Tensor& x) {
  const Tensor y = compute("tanh", UnaryOp::tanh, x);

  return record("tanh", y, {x}, [y = Saved(y)](Backward& pass) {
    pass.give(0, compute("tanh", BinaryOp::tanh_backward, pass.grad(), *y));
  });
}

Tensor sigmoid(const Tensor& x) {
  const Tensor y = compute("sigmoid", UnaryOp::sigmoid, x);

  return record("sigmoid", y, {x}, [y = Saved(y)](Backward& pass) {
    pass.give(0, compute("sigmoid", BinaryOp::sigmoid_backward, pass.grad(), *y));
  });
}

Tensor relu(const Tensor& x) {
  const Tensor y = compute("relu", UnaryOp::relu, x);
  return mark_rectified(
      record("relu", y, {x}, [y = Saved(y)](Backward& pass) { pass.give(0, masked_grad(pass, *y)); }));
}

Tensor softplus(const Tensor& x) {
  const Tensor y = compute("softplus", UnaryOp::softplus, x);
  return record("softplus", y, {x},
                [x = Saved(x)](Backward& pass) { pass.give(0, pass.grad() * sigmoid(*x)); });
}

Tensor gelu(const Tensor& x) {
  return record("gelu", compute("gelu", UnaryOp::gelu, x), {x}, [x = Saved(x)](Backward& pass) {
    pass.give(0, compute("gelu", BinaryOp::gelu_backward, pass.grad(), *x));
  });
}

}  // namespace tandem
