#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/ops.h>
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
  return compute("==", CompareOp::equal, a, b);
}

Tensor operator!=(Operand a, Operand b) {
  return compute("!=", CompareOp::not_equal, a, b);
}

Tensor operator<(Operand a, Operand b) {
  return compute("<", CompareOp::less, a, b);
}

Tensor operator<=(Operand a, Operand b) {
  return compute("<=", CompareOp::less_equal, a, b);
}

Tensor operator>(Operand a, Operand b) {
  return compute(">", CompareOp::less, b, a);
}

Tensor operator>=(Operand a, Operand b) {
  return compute(">=", CompareOp::less_equal, b, a);
}

Tensor operator&(const Tensor& a, const Tensor& b) {
  return compute("&", BinaryOp::minimum, boolean("&", a), boolean("&", b));
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  return compute("|", BinaryOp::maximum, boolean("|", a), boolean("|", b));
}

Tensor operator~(const Tensor& x) {
  return boolean("~", x) == 0;
}

}  // namespace tandem
