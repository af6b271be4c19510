#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/ops.h>

namespace tandem {

using namespace autograd;
using namespace detail;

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
  return record("gelu", compute("gelu", MapOp::gelu, x), {x}, [x = Saved(x)](Backward& pass) {
    pass.give(0, compute("gelu", MapOp::gelu_backward, pass.grad(), *x));
  });
}

}  // namespace tandem
