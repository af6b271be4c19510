#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {

bool is_id_type(DType dtype) {
  return dtype == DType::int32 || dtype == DType::int64;
}

void mirror_on_host(const Tensor& uploaded, const Tensor& source) {
  uploaded.impl().storage->set_mirror(source.clone());
}

Tensor host_mirror(const Tensor& tensor) {
  if (tensor.device().is_cpu()) return tensor;

  const TensorImpl& view = tensor.impl();
  const Tensor mirror = view.storage->mirror();
  if (!mirror.defined()) return {};

  const Tensor first = reinterpret(mirror, view.dtype, {1}, view.data - view.storage->data());
  return strided_view(first, view.shape, view.strides);
}

}  // namespace tandem::detail
