#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/node.h>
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

/// Records `pieces`, views that follow each other along `dim` of `x`. Each has `sizes[i]` along it, or lacks
/// it.
std::vector<Tensor> record_pieces(const char* op, std::vector<Tensor> pieces, const Tensor& x, int64_t dim,
                                  Shape sizes) {
  pieces =
      record(op, std::move(pieces), {x}, [dim, sizes = std::move(sizes), rank = x.dim()](Backward& pass) {
        Shape start;
        start.resize(rank);

        for (int i = 0; i < std::ssize(sizes); start[dim] += sizes[i++]) {
          if (!pass.has_grad(i)) continue;

          const Tensor& grad = pass.grad(i);
          pass.give_region(0, start, grad.dim() < rank ? grad.unsqueeze(dim) : grad);
        }
      });

  // As with any view, backward may come through one piece now and through another later.
  if (!pieces.empty() && pieces[0].requires_grad()) {
    static_cast<Node*>(static_cast<Node*>(vertex_of(pieces[0]))->input(0))->is_reusable = true;
  }
  return pieces;
}

template <class PlaceOf>
void copy_parts(const std::vector<Tensor>& parts, PlaceOf place_of) {
  PooledVector<TensorCopy> copies;
  copies.reserve(parts.size());

  for (size_t i = 0; i < parts.size(); ++i) {
    copies.push_back({place_of(i), parts[i].detach()});
  }
  backend(parts.front()).elementwise.copy_all(copies);
}

}  // namespace

Tensor cat(const std::vector<Tensor>& parts, int64_t dim) {
  if (parts.empty()) fail("cat: there are no tensors");

  const Tensor& first = parts.front();
  dim = checked_dim("cat", dim, first.dim(), first.shape());

  Shape shape = first.shape();
  TensorOptions options = first.options();
  Shape bounds = {0};

  for (const Tensor& part : parts) {
    check_same_device("cat", first, part);
    if (part.dtype() != first.dtype()) options.dtype = common_dtype("cat", first, part);

    if (part.dim() == first.dim()) shape[dim] = part.size(dim);
    if (part.shape() != shape) {
      fail("cat: tensors ", first.shape(), " and ", part.shape(), " may differ only in dimension ", dim);
    }
    bounds.push_back(bounds.back() + part.size(dim));
  }

  shape[dim] = bounds.back();
  const Tensor whole = empty(shape, options);
  copy_parts(parts, [&](size_t i) { return whole.slice(dim, bounds[i], bounds[i + 1]); });

  const PooledVector<Operand> inputs(parts.begin(), parts.end());
  return record("cat", whole, inputs, [dim, bounds](Backward& pass) {
    for (int i = 0; i + 1 < std::ssize(bounds); ++i)
      pass.give(i, pass.grad().slice(dim, bounds[i], bounds[i + 1]));
  });
}

Tensor stack(const std::vector<Tensor>& parts, int64_t dim) {
  if (parts.empty()) fail("stack: there are no tensors");

  const Tensor& first = parts.front();
  dim = checked_dim("stack", dim, first.dim() + 1, first.shape());
  TensorOptions options = first.options();

  for (const Tensor& part : parts) {
    check_same_device("stack", first, part);
    if (part.dtype() != first.dtype()) options.dtype = common_dtype("stack", first, part);
    if (part.shape() != first.shape())
      fail("stack: tensors ", first.shape(), " and ", part.shape(), " differ in shape");
  }

  Shape shape = first.shape();
  shape.insert(shape.begin() + dim, std::ssize(parts));

  const Tensor whole = empty(shape, options);
  copy_parts(parts, [&](size_t i) { return whole.select(dim, i); });

  const PooledVector<Operand> inputs(parts.begin(), parts.end());
  return record("stack", whole, inputs, [dim](Backward& pass) {
    for (int i = 0; i < pass.grad().size(dim); ++i)
      pass.give(i, pass.grad().select(dim, i));
  });
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  const int64_t length = x.size(checked_dim("split", dim, x.dim(), x.shape()));
  if (size < 0 || (size == 0 && length > 0)) fail("split: the size must be positive, but is ", size);

  Shape sizes = {std::min(size, length)};
  for (int64_t left = length - sizes[0]; left > 0; left -= sizes.back())
    sizes.push_back(std::min(size, left));
  return split(x, sizes, dim);
}

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int64_t dim) {
  dim = checked_dim("split", dim, x.dim(), x.shape());

  const Tensor values = x.detach();
  std::vector<Tensor> pieces;
  pieces.reserve(sizes.size());
  int64_t start = 0;

  for (const int64_t size : sizes) {
    if (size < 0 || size > x.size(dim) - start) break;
    pieces.push_back(values.slice(dim, start, start + size));
    start += size;
  }
  if (pieces.size() < sizes.size() || start < x.size(dim)) {
    fail("split: the sizes ", sizes, " do not make up dimension ", dim, " of tensor ", x.shape());
  }
  return record_pieces("split", std::move(pieces), x, dim, sizes);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  dim = checked_dim("unbind", dim, x.dim(), x.shape());

  const Tensor values = x.detach();
  std::vector<Tensor> pieces(x.size(dim));
  for (size_t i = 0; i < pieces.size(); ++i)
    pieces[i] = values.select(dim, i);

  Shape sizes;
  sizes.assign(pieces.size(), 1);
  return record_pieces("unbind", std::move(pieces), x, dim, std::move(sizes));
}

}  // namespace tandem
