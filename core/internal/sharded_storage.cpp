#include <algorithm>

#include <sys/mman.h>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {

ShardedStorage::ShardedStorage(int64_t elements, Tensor own, int64_t first)
    : elements_(elements), own_(std::move(own)), first_(first) {
  void* addresses = mmap(nullptr, elements * sizeof(float), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (addresses == MAP_FAILED)
    throw OutOfMemory(text("out of address space for ", elements, " sharded weights"));

  addresses_ = static_cast<std::byte*>(addresses);
}

ShardedStorage::~ShardedStorage() {
  munmap(addresses_, elements_ * sizeof(float));
}

Tensor ShardedStorage::tensor_over(std::unique_ptr<ShardedStorage> sharded) {
  Tensor all = strided_view(empty({0}, sharded->own_.options()), {sharded->elements_}, {1});

  all.impl().data = sharded->addresses_;
  all.impl().storage->sharded = std::move(sharded);
  return all;
}

int64_t ShardedStorage::offset_of(const Tensor& view) const {
  return (view.impl().data - addresses_) / size_of(DType::float32);
}

ShardedStorage* sharded_storage(const Tensor& tensor) {
  return tensor.defined() ? tensor.impl().storage->sharded.get() : nullptr;
}

Tensor gathered(const Tensor& tensor, DType dtype) {
  ShardedStorage& sharded = *sharded_storage(tensor);
  return strided_view(sharded.whole(dtype), tensor.shape(), tensor.strides(), sharded.offset_of(tensor));
}

void end_op_on(const Tensor& tensor) {
  if (ShardedStorage* sharded = sharded_storage(tensor)) sharded->end_op();
}

std::optional<OwnRun> own_run(const Tensor& tensor) {
  const ShardedStorage* sharded = sharded_storage(tensor);
  if (!sharded || !tensor.is_contiguous()) return {};

  const int64_t first = sharded->first() - sharded->offset_of(tensor);
  const int64_t begin = std::clamp<int64_t>(first, 0, tensor.numel());
  const int64_t end = std::clamp<int64_t>(first + sharded->own().numel(), 0, tensor.numel());

  return OwnRun{strided_view(sharded->own(), {end - begin}, {1}, begin - first), begin};
}

StateDict with_own_runs(StateDict state) {
  for (auto& [name, tensor] : state.tensors) {
    const std::optional<OwnRun> run = own_run(tensor);
    if (!run) continue;

    state.slices[name] = {.whole = tensor.shape(), .offset = run->offset};
    tensor = run->values;
  }
  return state;
}

}  // namespace tandem::detail
