#include <algorithm>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/parts_apart.h>
#include <tandem/autograd/internal/reduced_dims.h>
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

Shape reduced_shape(Shape shape, const Shape& dims, bool keepdim) {
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    shape[*dim] = 1;
    if (!keepdim) shape.erase(shape.begin() + *dim);
  }
  return shape;
}

/// One kernel for each run of neighbouring dimensions, from the last run to the first.
Tensor reduce_dims(ReduceOp op, const Tensor& x, Shape dims, DType dtype, float scale = 1) {
  Tensor partial = x.detach().contiguous();

  const bool has_several_runs = !dims.empty() && dims.back() - dims.front() >= std::ssize(dims);
  if (has_several_runs && is_floating(x.dtype())) partial = partial.to(DType::float32);

  do {
    const int64_t end = dims.empty() ? 0 : dims.back() + 1;
    int64_t first = end;
    for (; !dims.empty() && dims.back() == first - 1; dims.pop_back())
      --first;

    Shape shape = partial.shape();
    std::fill(shape.begin() + first, shape.begin() + end, 1);

    const Tensor out = empty(std::move(shape),
                             {.dtype = is_floating(dtype) ? partial.dtype() : dtype, .device = x.device()});
    backend(x).reduce.reduce(op, out, partial, ReducedAxis::of(partial.shape(), first, end),
                             dims.empty() ? scale : 1);
    partial = out;
  } while (!dims.empty());

  if (const PartsApart* apart = PartsApart::current(); apart && partial.numel() < apart->parts) {
    fail(apart->rule, ": the update reduces ", x.shape(), " to ", partial.shape(),
         ", but was given only a part of ",
         "the parameter; its granularity must cover all that it reduces over");
  }
  return partial.to(dtype);
}

Tensor scaled_sum(const char* op, const Tensor& x, const Shape& dims, bool keepdim, float scale) {
  const DType dtype = is_floating(x.dtype()) ? x.dtype() : DType::int64;
  const Tensor y =
      reduce_dims(ReduceOp::sum, x, dims, dtype, scale).reshape(reduced_shape(x.shape(), dims, keepdim));

  return record(op, y, {x}, [shape = x.shape(), dims, scale](Backward& pass) {
    const Tensor grad = scale == 1 ? pass.grad() : pass.grad() * scale;
    pass.give(0, grad.reshape(reduced_shape(shape, dims, true)).expand(shape));
  });
}

Tensor extreme(const char* op, ReduceOp kind, const Tensor& x, const Shape& dims, bool keepdim) {
  const Shape reduced = reduced_dims(op, x, dims);
  if (count_along(x, reduced) == 0) fail(op, ": tensor ", x.shape(), " has no elements to choose from");

  const Tensor best = reduce_dims(kind, x, reduced, x.dtype());
  const Tensor y = best.reshape(reduced_shape(x.shape(), reduced, keepdim));

  return record(op, y, {x}, [x = Saved(x), best = Saved(best), reduced](Backward& pass) {
    const Tensor wins = (*x == *best).to(DType::float32);
    pass.give(0, wins * (pass.grad().reshape(best->shape()) / sum(wins, reduced, true)));
  });
}

Tensor first_maximum(const char* op, const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  const Shape dims = reduced_dims(op, x, dim ? Shape{*dim} : Shape());
  const auto axis = ReducedAxis::of(x.shape(), dim ? dims[0] : 0, dim ? dims[0] + 1 : x.dim());
  if (axis.length == 0) fail(op, ": tensor ", x.shape(), " has no elements to choose from");

  Tensor positions =
      empty(reduced_shape(x.shape(), dims, keepdim), {.dtype = DType::int64, .device = x.device()});
  backend(x).reduce.reduce(ReduceOp::argmax, positions, x.contiguous(), axis, 1);
  return positions;
}

}  // namespace

Tensor sum(const Tensor& x, const Shape& dims, bool keepdim) {
  return scaled_sum("sum", x, reduced_dims("sum", x, dims), keepdim, 1);
}

Tensor mean(const Tensor& x, const Shape& dims, bool keepdim) {
  check_floating("mean", "input", x);

  const Shape reduced = reduced_dims("mean", x, dims);
  return scaled_sum("mean", x, reduced, keepdim, 1.0 / count_along(x, reduced));
}

Tensor amax(const Tensor& x, const Shape& dims, bool keepdim) {
  return extreme("amax", ReduceOp::max, x, dims, keepdim);
}

Tensor amin(const Tensor& x, const Shape& dims, bool keepdim) {
  return extreme("amin", ReduceOp::min, x, dims, keepdim);
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return first_maximum("argmax", x.detach(), dim, keepdim);
}

// Unlike negation, ~ reverses the order of all integers.
Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return first_maximum("argmin", is_floating(x.dtype()) ? compute("argmin", MapOp::neg, x) : ~x, dim,
                       keepdim);
}

Tensor any(const Tensor& x, const Shape& dims, bool keepdim) {
  return sum(x.detach().to(DType::boolean), reduced_dims("any", x, dims), keepdim) != 0;
}

Tensor all(const Tensor& x, const Shape& dims, bool keepdim) {
  return sum(x == 0, reduced_dims("all", x, dims), keepdim) == 0;
}

}  // namespace tandem
