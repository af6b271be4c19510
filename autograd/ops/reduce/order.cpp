#include <tandem/autograd/index_ops.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

Tensor running_sums(const Tensor& x, int64_t dim, bool from_end) {
  const Tensor terms = x.detach().to(is_floating(x.dtype()) ? DType::float32 : DType::int64).contiguous();
  const Tensor sums = empty(x.shape(), terms.options());

  backend(x).reduce.scan(sums, terms, ReducedAxis::of(x.shape(), dim, dim + 1), from_end);
  return is_floating(x.dtype()) ? sums.to(x.dtype()) : sums;
}

Sorted first_in_order(const char* op, const Tensor& x, int64_t count, int64_t dim, bool descending) {
  if (x.size(dim) > INT32_MAX)
    fail(op, ": dimension ", dim, " of tensor ", x.shape(), " is longer than ", INT32_MAX);

  Shape shape = x.shape();
  shape[dim] = count;
  const Tensor order = empty(shape, {.dtype = DType::int64, .device = x.device()});

  if (order.numel() > 0) {
    const DType key = is_floating(x.dtype())      ? DType::float32
                      : x.dtype() == DType::int64 ? DType::int64
                                                  : DType::int32;
    backend(x).reduce.sort(order, x.detach().to(key).contiguous(), ReducedAxis::of(x.shape(), dim, dim + 1),
                           descending);
  }
  return {gather(x, dim, order), order};
}

}  // namespace

Tensor cumsum(const Tensor& x, int64_t dim) {
  dim = checked_dim("cumsum", dim, x.dim(), x.shape());

  return record("cumsum", running_sums(x, dim, /*from_end=*/false), {x},
                [dim](Backward& pass) { pass.give(0, running_sums(pass.grad(), dim, /*from_end=*/true)); });
}

Sorted sort(const Tensor& x, int64_t dim, bool descending) {
  dim = checked_dim("sort", dim, x.dim(), x.shape());
  return first_in_order("sort", x, x.size(dim), dim, descending);
}

Sorted topk(const Tensor& x, int64_t k, int64_t dim, bool largest) {
  dim = checked_dim("topk", dim, x.dim(), x.shape());
  if (k < 0 || k > x.size(dim))
    fail("topk: k is ", k, ", but dimension ", dim, " of tensor ", x.shape(), " has ", x.size(dim));

  return first_in_order("topk", x, k, dim, largest);
}

}  // namespace tandem
