#include <algorithm>
#include <functional>
#include <numeric>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/parts_apart.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// The dimensions that a reduction removes, in ascending order.
Shape reduced_dims(const char* op, const Tensor& x, const Shape& given) {
  Shape dims = given.empty() ? x.shape() : given;

  for (size_t i = 0; i < dims.size(); ++i)
    dims[i] = given.empty() ? i : checked_dim(op, given[i], x.dim(), x.shape());
  std::sort(dims.begin(), dims.end());

  if (std::adjacent_find(dims.begin(), dims.end()) != dims.end())
    fail(op, ": ", given, " repeats a dimension");
  return dims;
}

Shape reduced_shape(Shape shape, const Shape& dims, bool keepdim) {
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    shape[*dim] = 1;
    if (!keepdim) shape.erase(shape.begin() + *dim);
  }
  return shape;
}

/// The dimensions [first, end) as one axis.
ReducedAxis axis_of(const Shape& shape, int64_t first, int64_t end) {
  const auto product = [&](int64_t from, int64_t to) {
    return std::accumulate(shape.begin() + from, shape.begin() + to, int64_t{1}, std::multiplies());
  };
  return {product(0, first), product(first, end), product(end, std::ssize(shape))};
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
    backend(x).reduce.reduce(op, out, partial, axis_of(partial.shape(), first, end),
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

}  // namespace

Tensor sum(const Tensor& x, const Shape& dims, bool keepdim) {
  return scaled_sum("sum", x, reduced_dims("sum", x, dims), keepdim, 1);
}

Tensor mean(const Tensor& x, const Shape& dims, bool keepdim) {
  check_floating("mean", "input", x);

  const Shape reduced = reduced_dims("mean", x, dims);
  double count = 1;
  for (const int64_t dim : reduced)
    count *= x.size(dim);

  return scaled_sum("mean", x, reduced, keepdim, 1 / count);
}

Tensor amax(const Tensor& x, const Shape& dims, bool keepdim) {
  const Shape reduced = reduced_dims("amax", x, dims);
  for (const int64_t dim : reduced) {
    if (x.size(dim) == 0) fail("amax: tensor ", x.shape(), " has no elements to choose from");
  }

  const Tensor largest = reduce_dims(ReduceOp::max, x, reduced, x.dtype());
  const Tensor y = largest.reshape(reduced_shape(x.shape(), reduced, keepdim));

  return record("amax", y, {x}, [x = Saved(x), largest = Saved(largest), reduced](Backward& pass) {
    const Tensor wins = (*x == *largest).to(DType::float32);
    pass.give(0, wins * (pass.grad().reshape(largest->shape()) / sum(wins, reduced, true)));
  });
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  const Shape dims = reduced_dims("argmax", x, dim ? Shape{*dim} : Shape());
  const ReducedAxis axis = dim ? axis_of(x.shape(), dims[0], dims[0] + 1) : axis_of(x.shape(), 0, x.dim());
  if (axis.length == 0) fail("argmax: tensor ", x.shape(), " has no elements to choose from");

  Tensor positions =
      empty(reduced_shape(x.shape(), dims, keepdim), {.dtype = DType::int64, .device = x.device()});
  backend(x).reduce.reduce(ReduceOp::argmax, positions, x.detach().contiguous(), axis, 1);
  return positions;
}

}  // namespace tandem
