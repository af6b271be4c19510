#include <cmath>

#include <tandem/autograd/debugging.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// A tensor or a number, kept for backward.
class SavedOperand {
 public:
  explicit SavedOperand(const Operand& operand) : tensor_(operand.tensor()), number_(operand.number()) {}

  Operand operator*() const { return tensor_->defined() ? Operand(*tensor_) : Operand(number_); }

 private:
  Saved tensor_;
  double number_;
};

Tensor as_float(const Tensor& mask) {
  return mask.to(DType::float32);
}

/// At a tie, each side gets half.
Tensor extremum(const char* name, MapOp kind, Operand a, Operand b) {
  return record(name, compute(name, kind, a, b), {a, b},
                [kind, a = SavedOperand(a), b = SavedOperand(b)](Backward& pass) {
                  const Tensor a_wins = kind == MapOp::maximum ? *a > *b : *a < *b;
                  const Tensor share_of_a = as_float(a_wins) + 0.5 * as_float(*a == *b);

                  if (pass.wants(0)) pass.give(0, pass.grad() * share_of_a);
                  if (pass.wants(1)) pass.give(1, pass.grad() * (1 - share_of_a));
                });
}

Tensor& assign(const char* name, MapOp kind, Tensor (*out_of_place)(Operand, Operand), Tensor& a, Operand b) {
  const Operand inputs[] = {a, b};

  // Rebinding a parameter would cut it off from its module and optimizer; `update` refuses it.
  if (must_record(inputs) && !(a.requires_grad() && leaf_of(a))) {
    const bool retains = a.requires_grad() && vertex_of(a)->watch && vertex_of(a)->watch->retains;
    a = out_of_place(a, b);

    if (retains) retain_grad(a);
    return a;
  }

  update(name, kind, a, b);
  return a;
}

}  // namespace

Tensor operator+(Operand a, Operand b) {
  return record("add", compute("add", MapOp::add, a, b), {a, b}, [](Backward& pass) {
    pass.give(0, pass.grad());
    pass.give(1, pass.grad());
  });
}

Tensor operator-(Operand a, Operand b) {
  return record("subtract", compute("subtract", MapOp::subtract, a, b), {a, b}, [](Backward& pass) {
    pass.give(0, pass.grad());
    if (pass.wants(1)) pass.give(1, -pass.grad());
  });
}

Tensor operator*(Operand a, Operand b) {
  const Tensor product = compute("multiply", MapOp::multiply, a, b);

  return record("multiply", product, {a, b}, [a = SavedOperand(a), b = SavedOperand(b)](Backward& pass) {
    if (pass.wants(0)) pass.give(0, pass.grad() * *b);
    if (pass.wants(1)) pass.give(1, pass.grad() * *a);
  });
}

Tensor operator/(Operand a, Operand b) {
  const Tensor quotient = compute("divide", MapOp::divide, a, b);

  return record("divide", quotient, {a, b},
                [quotient = Saved(quotient), b = SavedOperand(b)](Backward& pass) {
                  const Tensor grad_over_b = pass.grad() / *b;

                  pass.give(0, grad_over_b);
                  if (pass.wants(1)) pass.give(1, -(grad_over_b * *quotient));
                });
}

Tensor pow(Operand base, Operand exponent) {
  if (base.is_tensor() && !exponent.is_tensor() && exponent.number() == 2) return base * base;

  const Tensor power = compute("pow", MapOp::power, base, exponent);

  // As in PyTorch, x^0 has no slope in x, and 0^y none in y where it is finite.
  return record("pow", power, {base, exponent},
                [power = Saved(power), x = SavedOperand(base), y = SavedOperand(exponent)](Backward& pass) {
                  if (pass.wants(0) && (*y).is_tensor()) {
                    pass.give(0, where(*y != 0, pass.grad() * *y * pow(*x, *y - 1), 0));
                  } else if (pass.wants(0)) {
                    const double n = (*y).number();
                    pass.give(0, n == 0 ? pass.grad() * 0 : pass.grad() * n * pow(*x, n - 1));
                  }

                  if (pass.wants(1)) {
                    const Tensor base = as_tensor(*x, power->options());
                    pass.give(1, where((base != 0) | (*y < 0), pass.grad() * *power * log(base), 0));
                  }
                });
}

Tensor maximum(Operand a, Operand b) {
  return extremum("maximum", MapOp::maximum, a, b);
}

Tensor minimum(Operand a, Operand b) {
  return extremum("minimum", MapOp::minimum, a, b);
}

Tensor clamp(const Tensor& x, std::optional<Operand> min, std::optional<Operand> max) {
  if (!min && !max) fail("clamp: give a minimum, a maximum or both");

  // An absent bound is one that changes nothing.
  const Operand low = min ? *min : is_floating(x.dtype()) ? Operand(-INFINITY) : x;
  const Operand high = max ? *max : INFINITY;
  const Tensor y = max || is_floating(x.dtype()) ? compute("clamp", MapOp::clamp, x, low, high)
                                                 : compute("clamp", MapOp::maximum, x, low);

  return record("clamp", y, {x, low, high},
                [x = Saved(x), high = SavedOperand(high), y = Saved(y)](Backward& pass) {
                  const Tensor is_kept = *y == *x;
                  if (pass.wants(0)) pass.give(0, where(is_kept, pass.grad(), 0));
                  if (pass.wants(1)) pass.give(1, where(~is_kept & (*y < *high), pass.grad(), 0));
                  if (pass.wants(2)) pass.give(2, where(~is_kept & (*y == *high), pass.grad(), 0));
                });
}

Tensor& operator+=(Tensor& a, Operand b) {
  return assign("+=", MapOp::add, operator+, a, b);
}

Tensor& operator-=(Tensor& a, Operand b) {
  return assign("-=", MapOp::subtract, operator-, a, b);
}

Tensor& operator*=(Tensor& a, Operand b) {
  return assign("*=", MapOp::multiply, operator*, a, b);
}

Tensor& operator/=(Tensor& a, Operand b) {
  return assign("/=", MapOp::divide, operator/, a, b);
}

}  // namespace tandem
