#include <tandem/core/factories.h>
#include <tandem/core/internal/elementwise.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace detail;

namespace {

void copy_elements(const Tensor& destination, const Tensor& source);

/// `source` itself if it is one run of elements with the shape and dtype of `model`, or else such a copy.
Tensor laid_out_like(const Tensor& source, const Tensor& model) {
  if (source.is_contiguous() && source.dtype() == model.dtype() && source.shape() == model.shape())
    return source;

  Tensor copy = empty(model.shape(), {.dtype = model.dtype(), .device = source.device()});
  copy_elements(copy, source);
  return copy;
}

void copy_between_devices(const Tensor& destination, const Tensor& source) {
  Runtime& gpu = backend(destination.device().is_cuda() ? destination : source).runtime;
  const Tensor landing =
      destination.is_contiguous() ? destination : empty(destination.shape(), destination.options());

  gpu.transfer(landing, laid_out_like(source, destination));
  if (source.is_pinned()) gpu.synchronize();  // the caller is free to change it afterwards

  if (!landing.is_same(destination)) copy_elements(destination, landing);
}

void copy_elements(const Tensor& destination, const Tensor& source) {
  if (destination.numel() == 0) return;
  if (destination.device() != source.device()) return copy_between_devices(destination, source);

  const Operand operands[] = {destination, source};
  launch_elementwise(destination, operands, [](ElementwiseKernels& kernels, auto parts) {
    kernels.copy(parts[0].tensor(), parts[1].tensor());
  });
}

Tensor copy_of(const char* name, const Tensor& source, const TensorOptions& options) {
  Tensor copy = empty(source.shape(), options);
  copy_elements(copy, source);
  end_op_on(source);

  if (is_floating(options.dtype) && is_tracked(source)) source.impl().grad_slot->follow(source, copy, {name});
  return copy;
}

/// One past the last byte of a tensor that has elements.
const std::byte* end_of(const TensorImpl& tensor) {
  int64_t last = 0;
  for (size_t dim = 0; dim < tensor.shape.size(); ++dim)
    last += (tensor.shape[dim] - 1) * tensor.strides[dim];
  return tensor.data + (last + 1) * size_of(tensor.dtype);
}

}  // namespace

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;

  // A batch is mirrored. More than this is taken for a dataset, which must not stay on the host as well.
  constexpr int64_t largest_batch_bytes = 16 << 20;

  Tensor copy = copy_of("to", *this, {.dtype = dtype(), .device = device});
  if (this->device().is_cpu() && nbytes() <= largest_batch_bytes) mirror_ids({&copy, 1}, {this, 1});
  return copy;
}

Tensor Tensor::to(DType dtype) const {
  return dtype == this->dtype() ? *this : copy_of("to", *this, {.dtype = dtype, .device = device()});
}

Tensor Tensor::contiguous() const {
  return is_contiguous() ? *this : clone();
}

Tensor Tensor::pin_memory() const {
  return is_pinned() ? *this : copy_of("pin_memory", *this, {.dtype = dtype(), .pinned = true});
}

Tensor Tensor::clone() const {
  return copy_of("clone", *this, options());
}

const Tensor& Tensor::fill_(double value) const {
  check_writable("fill_", *this);
  check_number_fits("fill_", value, dtype());

  const Operand operands[] = {*this};
  launch_elementwise(*this, operands, [&](ElementwiseKernels& kernels, auto parts) {
    kernels.fill(parts[0].tensor(), value);
  });
  mark_changed(*this);
  return *this;
}

const Tensor& Tensor::copy_(const Tensor& source) const {
  check_writable("copy_", *this);
  if (!broadcasts_to(source.shape(), shape()))
    fail("copy_: source ", source.shape(), " does not broadcast to ", shape());
  if (is_tracked(source)) {
    fail("copy_: source ", source.shape(),
         " requires grad, which a copy in place would lose; use detach() or NoGrad");
  }

  copy_elements(*this, safe_to_read(source, *this));
  end_op_on(source);
  mark_changed(*this);
  return *this;
}

void Tensor::count_write() const {
  check_writable("mutable_data", *this);
  impl().storage->mark_changed();  // the write is still to come, so no op has ended
}

namespace detail {

void check_writable(const char* op, const Tensor& destination) {
  const TensorImpl& tensor = destination.impl();
  if (is_tracked(destination))
    fail(op, ": tensor ", tensor.shape, " requires grad; change it under a NoGrad scope");
  if (is_from_fetch(destination))
    fail(op, ": tensor ", tensor.shape, " was fetched from a ShardedTable; write to the table's weight");

  for (size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] == 0 && tensor.numel > 0) {
      fail(op, ": tensor ", tensor.shape, " is expanded, so its elements share memory; clone() it first");
    }
  }
}

void check_number_fits(const char* op, double number, DType dtype) {
  if (is_floating(dtype)) return;

  const double limit = dtype == DType::int64   ? 0x1p63
                       : dtype == DType::int32 ? 0x1p31
                       : dtype == DType::uint8 ? 256
                                               : 2;
  const double lowest = dtype == DType::int64 || dtype == DType::int32 ? -limit : 0;

  if (number != std::trunc(number) || number < lowest || number >= limit) {
    fail(op, ": ", number, " is not a value of ", dtype, "; convert the tensor with to()");
  }
}

Tensor safe_to_read(const Tensor& source, const Tensor& destination) {
  const TensorImpl& from = source.impl();
  const TensorImpl& to = destination.impl();
  const bool may_alias = from.storage == to.storage || from.storage->is_foreign() || to.storage->is_foreign();
  if (!may_alias || from.numel == 0 || to.numel == 0) return source;

  const bool are_apart = end_of(from) <= to.data || end_of(to) <= from.data;
  const bool coincide = from.data == to.data && from.shape == to.shape && from.strides == to.strides;
  return are_apart || coincide ? source : source.clone();
}

}  // namespace detail
}  // namespace tandem
