// Gather and scatter, each of which is the other's backward.

#include <tandem/autograd/index_ops.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/indexing.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/table_tag.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

constexpr int64_t no_dim = -1;

/// Returns `dim`, counted from the start.
int64_t check_index(const char* op, const Tensor& x, int64_t dim, const Tensor& index, bool is_shared) {
  dim = checked_dim(op, dim, x.dim(), x.shape());
  check_indices(op, "indices", index);
  check_same_device(op, x, index);

  if (owned_rows(x)) fail(op, ": this rank has only some rows of the table; fetch those that it needs first");
  if (index.dim() != (is_shared ? 1 : x.dim()))
    fail(op, ": indices ", index.shape(), " for tensor ", x.shape(), " must have rank ",
         is_shared ? 1 : x.dim());
  return dim;
}

/// The corner of `x` that `index` covers, but all of `whole_dim`.
Tensor corner_of(const char* op, Tensor x, const Tensor& index, int64_t whole_dim) {
  const Shape shape = x.shape();

  for (int64_t dim = 0; dim < index.dim(); ++dim) {
    if (x.dim() != index.dim() || (dim != whole_dim && index.size(dim) > shape[dim]))
      fail(op, ": indices ", index.shape(), " do not fit within tensor ", shape);
    if (dim != whole_dim && index.size(dim) < shape[dim]) x = x.slice(dim, 0, index.size(dim));
  }
  return x;
}

Shape with_size(Shape shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

/// The dtype in which kernels add such elements.
DType summing_dtype(DType dtype) {
  return is_floating(dtype) ? DType::float32 : dtype == DType::int64 ? dtype : DType::int32;
}

/// `source` has an element for each pair.
Tensor scattered(const char* op, const Tensor& x, int64_t dim, const Tensor& index, bool is_shared,
                 const Tensor& source, bool adds) {
  check_same_device(op, x, source);
  common_dtype(op, x, source);

  const DType dtype = adds ? summing_dtype(x.dtype()) : x.dtype();
  const Tensor out = empty(x.shape(), {.dtype = dtype, .device = x.device()}).copy_(x.detach());
  const Tensor corner = is_shared ? out : corner_of(op, out, index, dim);
  const Tensor target = corner.contiguous();

  put_along(op, target, dim, index, is_shared, source.detach().to(dtype), adds);
  if (!target.is_same(corner)) corner.copy_(target);

  return record(op, out.to(x.dtype()), {x, source}, [=, index = Saved(index)](Backward& pass) {
    if (pass.wants(0)) pass.give(0, adds ? pass.grad() : scatter(pass.grad(), dim, *index, 0));
    if (pass.wants(1))
      pass.give(1, is_shared ? index_select(pass.grad(), dim, *index) : gather(pass.grad(), dim, *index));
  });
}

}  // namespace

Tensor detail::take_along(const char* op, const Tensor& x, int64_t dim, const Tensor& index, bool is_shared) {
  const Tensor out = empty(is_shared ? with_size(x.shape(), dim, index.numel()) : index.shape(), x.options());

  if (out.numel() > 0) {
    const AxisIndex pairs = {op, ReducedAxis::of(x.shape(), dim, dim + 1), index.contiguous(), is_shared};
    backend(x).index.gather(out, x.detach().contiguous(), pairs);
  }

  return record(op, out, {x}, [=, shape = x.shape(), index = Saved(index)](Backward& pass) {
    const Tensor sums = zeros(shape, {.device = index->device()});
    put_along(op, sums, dim, *index, is_shared, pass.grad().to(DType::float32), /*adds=*/true);
    pass.give(0, sums);
  });
}

void detail::put_along(const char* op, const Tensor& out, int64_t dim, const Tensor& index, bool is_shared,
                       const Tensor& source, bool adds) {
  if (source.numel() == 0) return;
  if (index.numel() > INT32_MAX) fail(op, ": indices ", index.shape(), " are more than ", INT32_MAX);

  const AxisIndex pairs = {op, ReducedAxis::of(out.shape(), dim, dim + 1), index.contiguous(), is_shared};
  backend(out).index.scatter(out, source.contiguous(), pairs, adds);
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = check_index("gather", x, dim, index, /*is_shared=*/false);
  return take_along("gather", corner_of("gather", x, index, dim), dim, index, /*is_shared=*/false);
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, Operand source) {
  dim = check_index("scatter", x, dim, index, /*is_shared=*/false);

  const Tensor values = source.is_tensor() ? corner_of("scatter", source.tensor(), index, no_dim)
                                           : as_tensor(source, x.options()).expand(index.shape());
  return scattered("scatter", x, dim, index, /*is_shared=*/false, values, /*adds=*/false);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = check_index("scatter_add", x, dim, index, /*is_shared=*/false);

  const Tensor terms = corner_of("scatter_add", source, index, no_dim);
  return scattered("scatter_add", x, dim, index, /*is_shared=*/false, terms, /*adds=*/true);
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = check_index("index_select", x, dim, index, /*is_shared=*/true);
  return take_along("index_select", x, dim, index, /*is_shared=*/true);
}

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  dim = check_index("index_add", x, dim, index, /*is_shared=*/true);

  if (const Shape expected = with_size(x.shape(), dim, index.numel()); source.shape() != expected) {
    fail("index_add: ", index.numel(), " indices into dimension ", dim, " of tensor ", x.shape(),
         " need a source ", expected, ", not ", source.shape());
  }
  return scattered("index_add", x, dim, index, /*is_shared=*/true, source, /*adds=*/true);
}

Tensor one_hot(const Tensor& labels, int64_t classes) {
  check_indices("one_hot", "labels", labels);
  if (classes < 1) fail("one_hot: the number of classes must be positive, but is ", classes);

  const Tensor index = labels.unsqueeze(-1);
  const TensorOptions options = {.dtype = DType::int64, .device = labels.device()};

  Tensor rows = zeros(with_size(index.shape(), labels.dim(), classes), options);
  put_along("one_hot", rows, labels.dim(), index, /*is_shared=*/false, ones(index.shape(), options),
            /*adds=*/false);
  return rows;
}

}  // namespace tandem
