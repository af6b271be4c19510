#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// A tensor or a number, kept for backward.
class SavedOperand {
 public:
  explicit SavedOperand(Operand operand) : number_(operand.number()) {
    if (operand.is_tensor()) tensor_ = Saved(operand.tensor());
  }

  Operand operator*() const { return tensor_->defined() ? Operand(*tensor_) : Operand(number_); }

 private:
  Saved tensor_;
  double number_;
};

Tensor as_float(const Tensor& mask) {
  return mask.to(DType::float32);
}

/// `values` where `mask` holds and 0 elsewhere, even where they are not finite.
Tensor only_where(const Tensor& mask, const Tensor& values) {
  return compute("backward", BinaryOp::relu_backward, values, as_float(mask));
}

/// At a tie, each side gets half.
Tensor extremum(const char* name, BinaryOp kind, Operand a, Operand b) {
  return record(name, compute(name, kind, a, b), {a, b},
                [kind, a = SavedOperand(a), b = SavedOperand(b)](Backward& pass) {
                  const Tensor a_wins = kind == BinaryOp::maximum ? *a > *b : *a < *b;
                  const Tensor share_of_a = as_float(a_wins) + 0.5 * as_float(*a == *b);

                  if (pass.wants(0)) pass.give(0, pass.grad() * share_of_a);
                  if (pass.wants(1)) pass.give(1, pass.grad() * (1 - share_of_a));
                });
}

Tensor& assign(const char* name, BinaryOp kind, Tensor (*out_of_place)(Operand, Operand), Tensor& a,
               Operand b) {
  const Operand inputs[] = {a, b};

  // Rebinding a parameter would cut it off from its module and optimizer; `update` refuses it.
  if (must_record(inputs) && !leaf_of(a)) return a = out_of_place(a, b);

  update(name, kind, a, b);
  return a;
}

}  // namespace

Tensor operator+(Operand a, Operand b) {
  return record("add", compute("add", BinaryOp::add, a, b), {a, b}, [](Backward& pass) {
    pass.give(0, pass.grad());
    pass.give(1, pass.grad());
  });
}

Tensor operator-(Operand a, Operand b) {
  return record("subtract", compute("subtract", BinaryOp::subtract, a, b), {a, b}, [](Backward& pass) {
    pass.give(0, pass.grad());
    if (pass.wants(1)) pass.give(1, -pass.grad());
  });
}

Tensor operator*(Operand a, Operand b) {
  const Tensor product = compute("multiply", BinaryOp::multiply, a, b);

  return record("multiply", product, {a, b}, [a = SavedOperand(a), b = SavedOperand(b)](Backward& pass) {
    if (pass.wants(0)) pass.give(0, pass.grad() * *b);
    if (pass.wants(1)) pass.give(1, pass.grad() * *a);
  });
}

Tensor operator/(Operand a, Operand b) {
  const Tensor quotient = compute("divide", BinaryOp::divide, a, b);

  return record("divide", quotient, {a, b},
                [quotient = Saved(quotient), b = SavedOperand(b)](Backward& pass) {
                  const Tensor grad_over_b = pass.grad() / *b;

                  pass.give(0, grad_over_b);
                  if (pass.wants(1)) pass.give(1, -(grad_over_b * *quotient));
                });
}

Tensor pow(Operand base, Operand exponent) {
  if (base.is_tensor() && !exponent.is_tensor() && exponent.number() == 2) return base * base;

  const Tensor power = compute("pow", BinaryOp::power, base, exponent);

  // As in PyTorch, x^0 has no slope in x, and 0^y none in y where it is finite.
  return record("pow", power, {base, exponent},
                [power = Saved(power), x = SavedOperand(base), y = SavedOperand(exponent)](Backward& pass) {
                  if (pass.wants(0) && (*y).is_tensor()) {
                    pass.give(0, only_where(*y != 0, pass.grad() * *y * pow(*x, *y - 1)));
                  } else if (pass.wants(0)) {
                    const double n = (*y).number();
                    pass.give(0, n == 0 ? pass.grad() * 0 : pass.grad() * n * pow(*x, n - 1));
                  }

                  if (pass.wants(1)) {
                    const Tensor base =
                        (*x).is_tensor() ? (*x).tensor() : full({}, (*x).number(), power->options());
                    pass.give(1, only_where((base != 0) | (*y < 0), pass.grad() * *power * log(base)));
                  }
                });
}

Tensor maximum(Operand a, Operand b) {
  return extremum("maximum", BinaryOp::maximum, a, b);
}

Tensor minimum(Operand a, Operand b) {
  return extremum("minimum", BinaryOp::minimum, a, b);
}

Tensor& operator+=(Tensor& a, Operand b) {
  return assign("+=", BinaryOp::add, operator+, a, b);
}

Tensor& operator-=(Tensor& a, Operand b) {
  return assign("-=", BinaryOp::subtract, operator-, a, b);
}

Tensor& operator*=(Tensor& a, Operand b) {
  return assign("*=", BinaryOp::multiply, operator*, a, b);
}

Tensor& operator/=(Tensor& a, Operand b) {
  return assign("/=", BinaryOp::divide, operator/, a, b);
}

}  // namespace tandem
