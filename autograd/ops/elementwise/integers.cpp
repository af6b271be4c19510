// Division with a whole quotient, and operations on bits.

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

Tensor divide_wholly(const char* op, MapOp kind, const Operand& a, const Operand& b) {
  Tensor result = compute(op, kind, a, b);
  if (is_floating(result.dtype())) return result;

  if (b.is_tensor()) {
    backend(result).index.expect(b.tensor() != 0, "integer division: the divisor is 0 at position ");
  } else if (b.number() == 0) {
    fail(op, ": integers cannot be divided by 0");
  }
  return result;
}

/// `on_booleans` is the op that does the same to those.
Tensor on_bits(const char* op, MapOp kind, MapOp on_booleans, const Operand& a, const Operand& b) {
  for (const Tensor& x : {a.tensor(), b.tensor()}) {
    if (!x.defined()) continue;

    if (is_floating(x.dtype()))
      fail(op, ": tensor ", x.shape(), " is ", x.dtype(), ", not bool or an integer");
    if (x.dtype() == DType::boolean) kind = on_booleans;
  }
  return compute(op, kind, a, b);
}

}  // namespace

Tensor floor_divide(const Tensor& a, Operand b) {
  return record("floor_divide", divide_wholly("floor_divide", MapOp::floor_divide, a, b), {a, b},
                [](Backward& pass) {
                  for (int input = 0; input < 2; ++input) {
                    if (pass.wants(input)) pass.give(input, pass.buffer(input).fill_(0));
                  }
                });
}

Tensor operator%(Operand a, Operand b) {
  const Tensor rest = divide_wholly("%", MapOp::remainder, a, b);
  const bool divisor_trains = b.is_tensor() && b.tensor().requires_grad();

  return record("%", rest, {a, b},
                [a = Saved(divisor_trains ? as_tensor(a, rest.options()) : Tensor()),
                 b = Saved(b.tensor())](Backward& pass) {
                  pass.give(0, pass.grad());
                  if (pass.wants(1)) pass.give(1, -pass.grad() * floor_divide(*a, *b));
                });
}

Tensor operator&(Operand a, Operand b) {
  return on_bits("&", MapOp::bit_and, MapOp::minimum, a, b);
}

Tensor operator&(const Tensor& a, const Tensor& b) {
  return Operand(a) & Operand(b);
}

Tensor operator|(Operand a, Operand b) {
  return on_bits("|", MapOp::bit_or, MapOp::maximum, a, b);
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  return Operand(a) | Operand(b);
}

Tensor operator^(Operand a, Operand b) {
  return on_bits("^", MapOp::bit_xor, MapOp::not_equal, a, b);
}

Tensor operator~(const Tensor& x) {
  const int all_bits = x.dtype() == DType::boolean ? 1 : x.dtype() == DType::uint8 ? 255 : -1;
  return on_bits("~", MapOp::bit_xor, MapOp::not_equal, x, all_bits);
}

Tensor operator<<(Operand a, Operand b) {
  return on_bits("<<", MapOp::shift_left, MapOp::shift_left, a, b);
}

Tensor operator>>(Operand a, Operand b) {
  return on_bits(">>", MapOp::shift_right, MapOp::shift_right, a, b);
}

}  // namespace tandem
