#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

int64_t offset_in_storage(const Tensor& tensor) {
  return tensor.impl().data - tensor.impl().storage->data();
}

}  // namespace

bool holds_ids(const Tensor& tensor) {
  return tensor.defined() && tensor.numel() > 0 &&
         (tensor.dtype() == DType::int32 || tensor.dtype() == DType::int64);
}

void mirror_ids(std::span<const Tensor> uploaded, std::span<const Tensor> sources) {
  const auto first = std::ranges::find_if(uploaded, holds_ids);
  if (first == uploaded.end()) return;

  const Tensor& last = *std::find_if(uploaded.rbegin(), uploaded.rend(), holds_ids);
  Storage& storage = *last.impl().storage;
  Storage::Mirror& mirror = storage.mirror;

  if (!mirror.bytes.defined()) {
    mirror.start = offset_in_storage(*first) / sizeof(int64_t) * sizeof(int64_t);
    mirror.bytes = empty({offset_in_storage(last) + last.nbytes() - mirror.start}, {.dtype = DType::uint8});
  }
  mirror.version = storage.version();

  for (size_t index = 0; index < uploaded.size(); ++index) {
    if (holds_ids(uploaded[index])) host_mirror(uploaded[index]).copy_(sources[index]);
  }
}

Tensor host_mirror(const Tensor& ids) {
  if (ids.device().is_cpu()) return ids;
  if (ids.numel() == 0) return empty(ids.shape(), {.dtype = ids.dtype()});

  const Storage& storage = *ids.impl().storage;
  const Storage::Mirror& mirror = storage.mirror;
  if (!mirror.bytes.defined() || mirror.version != storage.version()) return {};

  const Tensor first = reinterpret(mirror.bytes, ids.dtype(), {1}, offset_in_storage(ids) - mirror.start);
  return strided_view(first, ids.shape(), ids.strides());
}

}  // namespace tandem::detail
