#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace detail;

namespace {

bool is_row_major(const Shape& shape, const Shape& strides) {
  int64_t expected = 1;

  for (size_t dim = shape.size(); dim-- > 0; expected *= shape[dim]) {
    if (shape[dim] != 1 && strides[dim] != expected) return false;
  }
  return true;
}

/// Regions count elements in row-major order, which a reshape keeps.
Region reshaped(Region source, const Shape&) {
  return source;
}

Region permuted(Region source, const Shape& dims) {
  Region result = source;
  for (size_t i = 0; i < dims.size(); ++i) {
    result.shape[i] = source.shape[dims[i]];
    result.strides[i] = source.strides[dims[i]];
  }
  return result;
}

Region sliced(Region source, const Shape& bounds) {
  const int64_t dim = bounds[0], start = bounds[1], stop = bounds[2], step = bounds[3];

  source.offset += start * source.strides[dim];
  source.shape[dim] = stop == start ? 0 : (stop - start - 1) / step + 1;
  if (source.shape[dim] > 1) source.strides[dim] *= step;
  return source;
}

Region selected(Region source, const Shape& position) {
  const int64_t dim = position[0], index = position[1];

  source.offset += index * source.strides[dim];
  source.shape.erase(source.shape.begin() + dim);
  source.strides.erase(source.strides.begin() + dim);
  return source;
}

Tensor undo_reshape(const Tensor& grad, const Shape& source_shape, const Shape&) {
  return grad.reshape(source_shape);
}

Tensor undo_permute(const Tensor& grad, const Shape&, const Shape& dims) {
  Shape inverse = dims;
  for (size_t i = 0; i < dims.size(); ++i)
    inverse[dims[i]] = i;
  return grad.permute(inverse);
}

Tensor view_of(const Tensor& source, Rearrangement step) {
  auto [shape, strides, offset] = step.locate({source.shape(), source.strides()}, step.arguments);

  Tensor view = strided_view(source, std::move(shape), std::move(strides), offset);
  if (is_tracked(source)) source.impl().grad_slot->follow(source, view, std::move(step));
  return view;
}

/// A view with the elements in the same order.
Tensor regrouped(const char* name, const Tensor& source, Shape shape, Shape strides) {
  Tensor view = strided_view(source, std::move(shape), std::move(strides));
  if (is_tracked(source)) source.impl().grad_slot->follow(source, view, {name, reshaped, undo_reshape});
  return view;
}

}  // namespace

Tensor Tensor::reshape(Shape sizes) const {
  const Shape wanted = sizes;
  const auto unknown = std::find(sizes.begin(), sizes.end(), -1);

  if (unknown != sizes.end()) {
    if (std::count(unknown, sizes.end(), -1) > 1) fail("reshape: ", wanted, " has more than one size of -1");

    *unknown = 1;
    const int64_t known = checked_numel("reshape", sizes);
    if (known == 0) fail("reshape: the -1 in ", wanted, " could be anything, since another size is 0");
    *unknown = numel() / known;
  }
  if (checked_numel("reshape", sizes) != numel()) {
    fail("reshape: tensor ", shape(), " has ", numel(), " elements, which do not fit ", wanted);
  }

  Shape strides = contiguous_strides(sizes);
  return regrouped("reshape", contiguous(), std::move(sizes), std::move(strides));
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  dim = checked_dim("unsqueeze", dim, this->dim() + 1, shape());

  Shape sizes = shape();
  Shape steps = strides();
  steps.insert(steps.begin() + dim, dim < this->dim() ? sizes[dim] * steps[dim] : 1);
  sizes.insert(sizes.begin() + dim, 1);
  return regrouped("unsqueeze", *this, std::move(sizes), std::move(steps));
}

Tensor Tensor::squeeze(int64_t dim) const {
  dim = checked_dim("squeeze", dim, this->dim(), shape());
  if (size(dim) != 1)
    fail("squeeze: dimension ", dim, " of tensor ", shape(), " has size ", size(dim), ", not 1");

  Shape sizes = shape();
  Shape steps = strides();
  sizes.erase(sizes.begin() + dim);
  steps.erase(steps.begin() + dim);
  return regrouped("squeeze", *this, std::move(sizes), std::move(steps));
}

Tensor Tensor::permute(const Shape& dims) const {
  if (std::ssize(dims) != dim())
    fail("permute: ", dims, " is not an order of the dimensions of tensor ", shape());

  Shape order;
  order.reserve(dims.size());

  for (const int64_t given : dims) {
    const int64_t source_dim = checked_dim("permute", given, dim(), shape());
    if (std::count(order.begin(), order.end(), source_dim)) fail("permute: ", dims, " repeats a dimension");
    order.push_back(source_dim);
  }
  return view_of(*this, {"permute", permuted, undo_permute, std::move(order)});
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  Shape order = shape();
  for (int64_t i = 0; i < dim(); ++i)
    order[i] = i;

  dim0 = checked_dim("transpose", dim0, dim(), shape());
  dim1 = checked_dim("transpose", dim1, dim(), shape());
  std::swap(order[dim0], order[dim1]);
  return permute(order);
}

Tensor Tensor::slice(int64_t dim, int64_t start, int64_t stop, int64_t step) const {
  dim = checked_dim("slice", dim, this->dim(), shape());
  if (step < 1) fail("slice: the step must be positive, but is ", step);

  const int64_t length = shape()[dim];
  start = std::clamp<int64_t>(start < 0 ? start + length : start, 0, length);
  stop = std::clamp<int64_t>(stop < 0 ? stop + length : stop, start, length);
  return view_of(*this, {.name = "slice", .locate = sliced, .arguments = {dim, start, stop, step}});
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  dim = checked_dim("select", dim, this->dim(), shape());

  const int64_t length = shape()[dim];
  if (index < -length || index >= length) {
    fail("select: index ", index, " is out of range for dimension ", dim, " of tensor ", shape());
  }
  return view_of(
      *this, {.name = "select", .locate = selected, .arguments = {dim, index < 0 ? index + length : index}});
}

Tensor Tensor::expand(const Shape& target) const {
  checked_numel("expand", target);
  if (!broadcasts_to(shape(), target)) fail("expand: tensor ", shape(), " does not broadcast to ", target);

  Shape steps = strides();
  for (int64_t i = 0; i < dim(); ++i) {
    if (shape()[i] == 1) steps[i] = 0;
  }
  steps.insert(steps.begin(), target.size() - dim(), 0);

  Tensor view = strided_view(*this, target, std::move(steps));
  if (is_tracked(*this)) impl().grad_slot->follow(*this, view, {"expand"});
  return view;
}

namespace detail {

Tensor strided_view(const Tensor& base, Shape shape, Shape strides, int64_t offset) {
  const TensorImpl& source = base.impl();
  auto view = std::allocate_shared<TensorImpl>(PooledAllocator<TensorImpl>());

  view->numel = 1;
  for (const int64_t size : shape)
    view->numel *= size;

  view->storage = source.storage;
  view->data = view->numel == 0 ? source.data : source.data + offset * size_of(source.dtype);
  view->dtype = source.dtype;
  view->device = source.device;
  view->contiguous = view->numel == 0 || is_row_major(shape, strides);
  view->shape = std::move(shape);
  view->strides = std::move(strides);
  return Tensor(std::move(view));
}

Tensor reinterpret(const Tensor& base, DType dtype, Shape shape, int64_t byte_offset) {
  Shape strides = contiguous_strides(shape);
  Tensor view = strided_view(base, std::move(shape), std::move(strides));

  view.impl().dtype = dtype;
  if (view.numel() > 0) view.impl().data += byte_offset;
  return view;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;

  for (size_t dim = shape.size(); dim-- > 0;) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

bool broadcasts_to(const Shape& shape, const Shape& target) {
  const auto stretches = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(), stretches);
}

}  // namespace detail
}  // namespace tandem
