#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace detail;

namespace {

const Tensor& boolean(const char* op, const Tensor& tensor) {
  if (tensor.dtype() != DType::boolean)
    fail(op, ": tensor ", tensor.shape(), " is ", tensor.dtype(), ", not bool");
  return tensor;
}

}  // namespace

Tensor operator==(Operand a, Operand b) {
  return compute("==", MapOp::equal, a, b);
}

Tensor operator!=(Operand a, Operand b) {
  return compute("!=", MapOp::not_equal, a, b);
}

Tensor operator<(Operand a, Operand b) {
  return compute("<", MapOp::less, a, b);
}

Tensor operator<=(Operand a, Operand b) {
  return compute("<=", MapOp::less_equal, a, b);
}

Tensor operator>(Operand a, Operand b) {
  return compute(">", MapOp::less, b, a);
}

Tensor operator>=(Operand a, Operand b) {
  return compute(">=", MapOp::less_equal, b, a);
}

Tensor operator&(const Tensor& a, const Tensor& b) {
  return compute("&", MapOp::minimum, boolean("&", a), boolean("&", b));
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  return compute("|", MapOp::maximum, boolean("|", a), boolean("|", b));
}

Tensor operator~(const Tensor& x) {
  return boolean("~", x) == 0;
}

Tensor where(const Tensor& condition, Operand a, Operand b) {
  const Tensor chosen = compute("where", MapOp::where, boolean("where", condition), a, b);

  return autograd::record("where", chosen, {a, b},
                          [condition = autograd::Saved(condition)](autograd::Backward& pass) {
                            if (pass.wants(0)) pass.give(0, where(*condition, pass.grad(), 0));
                            if (pass.wants(1)) pass.give(1, where(*condition, 0, pass.grad()));
                          });
}

}  // namespace tandem
