#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/replay.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/tensor.h>

namespace tandem {

using detail::fail;

detail::TensorImpl& Tensor::impl() const {
  if (!impl_)
    fail("an undefined tensor was used, such as a default Tensor or a gradient that does not exist");
  return *impl_;
}

const Shape& Tensor::shape() const {
  return impl().shape;
}

const Shape& Tensor::strides() const {
  return impl().strides;
}

int64_t Tensor::dim() const {
  return std::ssize(shape());
}

int64_t Tensor::size(int64_t dim) const {
  return shape()[detail::checked_dim("size", dim, this->dim(), shape())];
}

int64_t Tensor::stride(int64_t dim) const {
  return strides()[detail::checked_dim("stride", dim, this->dim(), shape())];
}

int64_t Tensor::numel() const {
  return impl().numel;
}

int64_t Tensor::nbytes() const {
  return numel() * size_of(dtype());
}

DType Tensor::dtype() const {
  return impl().dtype;
}

Device Tensor::device() const {
  return impl().device;
}

bool Tensor::is_contiguous() const {
  return impl().contiguous;
}

bool Tensor::is_pinned() const {
  return impl().storage->is_pinned();
}

void* Tensor::raw_data(detail::Caller caller) const {
  if (caller == detail::Caller::program) impl().storage->rounded.is_exposed = true;
  if (impl().storage->sharded) return detail::gathered(*this, DType::float32).raw_data();

  const detail::Replay* replay = detail::Replay::being_recorded();
  if (replay && device().is_cuda()) replay->watch(*impl().storage);

  return impl().data;
}

void* Tensor::data_as(DType wanted, detail::Caller caller) const {
  if (dtype() != wanted) fail("data: the tensor holds ", dtype(), ", not ", wanted);
  return raw_data(caller);
}

Tensor Tensor::on_host_as(DType wanted) const {
  return detach().to(Device::cpu()).to(wanted).contiguous();
}

double Tensor::item_as_double() const {
  if (numel() != 1) fail("item: tensor ", shape(), " has ", numel(), " elements, not 1");
  return is_floating(dtype()) ? *on_host_as(DType::float32).data<float>() : item_as_integer();
}

int64_t Tensor::item_as_integer() const {
  if (numel() != 1) fail("item: tensor ", shape(), " has ", numel(), " elements, not 1");
  return *on_host_as(DType::int64).data<int64_t>();
}

bool Tensor::requires_grad() const {
  return impl().grad_slot && !impl().grad_slot->is_frozen;
}

Tensor Tensor::requires_grad_(bool enabled) const {
  if (enabled == requires_grad()) return *this;

  if (enabled && !is_floating(dtype()))
    fail("requires_grad_: a tensor of ", dtype(), " cannot have a gradient");
  if (!enabled && !impl().grad_slot->is_leaf()) {
    fail("requires_grad_: tensor ", shape(), " is the result of an op; use detach() to leave the graph");
  }

  if (!impl().grad_slot) impl().grad_slot = detail::make_leaf_slot(*this);
  impl().grad_slot->is_frozen.set(!enabled);
  impl().storage->rounded.is_parameter = true;
  return *this;
}

Tensor Tensor::detach() const {
  auto alias =
      std::allocate_shared<detail::TensorImpl>(detail::PooledAllocator<detail::TensorImpl>(), impl());
  alias->grad_slot = nullptr;
  return Tensor(std::move(alias));
}

void Tensor::backward(const Tensor& grad) const {
  if (!requires_grad()) {
    fail("backward: tensor ", shape(),
         " does not require grad; it depends on no parameter, or was made under NoGrad");
  }
  impl().grad_slot->backward(*this, grad);
}

Tensor Tensor::grad() const {
  return impl().grad_slot ? impl().grad_slot->grad() : Tensor();
}

void Tensor::zero_grad() const {
  if (impl().grad_slot) impl().grad_slot->zero_grad();
}

namespace detail {

void replace_data(const Tensor& tensor, const Tensor& other) {
  TensorImpl replacement = other.impl();
  replacement.grad_slot = tensor.impl().grad_slot;
  replacement.table_tag = tensor.impl().table_tag;
  if (is_of_parameter(tensor)) replacement.storage->rounded.is_parameter = true;
  tensor.impl() = std::move(replacement);
}

uint64_t version_of(const Tensor& tensor) {
  return tensor.impl().storage->version();
}

void mark_changed(const Tensor& tensor) {
  tensor.impl().storage->mark_changed();

  if (ShardedStorage* sharded = sharded_storage(tensor)) {
    sharded->note_write(tensor);
    sharded->end_op();
  }
}

bool shares_storage(const Tensor& a, const Tensor& b) {
  return a.impl().storage == b.impl().storage;
}

int64_t checked_dim(const char* op, int64_t dim, int64_t rank, const Shape& shape) {
  if (dim < -rank || dim >= rank) fail(op, ": dimension ", dim, " is out of range for tensor ", shape);
  return dim < 0 ? dim + rank : dim;
}

}  // namespace detail
}  // namespace tandem
