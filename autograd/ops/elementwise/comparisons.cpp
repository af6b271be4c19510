#include <cmath>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/table_tag.h>

namespace tandem {

using namespace detail;

namespace {

Tensor compare(const char* op, MapOp kind, const Operand& a, const Operand& b) {
  for (const Tensor* x : {&a.tensor(), &b.tensor()}) {
    if (!x->defined() || is_floating(x->dtype()) || !is_from_fetch(*x)) continue;
    fail(op, ": the ids ", x->shape(), " were renumbered by a fetch; compare those that it was given");
  }
  return compute(op, kind, a, b);
}

}  // namespace

Tensor operator==(Operand a, Operand b) {
  return compare("==", MapOp::equal, a, b);
}

Tensor operator!=(Operand a, Operand b) {
  return compare("!=", MapOp::not_equal, a, b);
}

Tensor operator<(Operand a, Operand b) {
  return compare("<", MapOp::less, a, b);
}

Tensor operator<=(Operand a, Operand b) {
  return compare("<=", MapOp::less_equal, a, b);
}

Tensor operator>(Operand a, Operand b) {
  return compare(">", MapOp::less, b, a);
}

Tensor operator>=(Operand a, Operand b) {
  return compare(">=", MapOp::less_equal, b, a);
}

Tensor isnan(const Tensor& x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

Tensor isfinite(const Tensor& x) {
  return is_floating(x.dtype()) ? abs(x.detach()) < INFINITY : ~isnan(x);
}

Tensor where(const Tensor& condition, Operand a, Operand b) {
  check_boolean("where", condition);
  const Tensor chosen = compute("where", MapOp::where, condition, a, b);

  return autograd::record("where", chosen, {a, b},
                          [condition = autograd::Saved(condition)](autograd::Backward& pass) {
                            if (pass.wants(0)) pass.give(0, where(*condition, pass.grad(), 0));
                            if (pass.wants(1)) pass.give(1, where(*condition, 0, pass.grad()));
                          });
}

}  // namespace tandem
