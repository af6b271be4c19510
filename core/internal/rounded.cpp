#include <algorithm>
#include <utility>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/rounded.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

/// The elements from a tensor's first to its last, those between them included.
int64_t extent_of(const Tensor& tensor) {
  int64_t extent = 1;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    extent += (tensor.size(dim) - 1) * tensor.stride(dim);
  }
  return extent;
}

/// A transposed matrix stays so, and is thus read along its memory.
Tensor rounded_anew(const Tensor& weight) {
  return weight.dim() < 2 ? weight.detach().to(DType::bfloat16) : converted_matrix(weight, DType::bfloat16);
}

}  // namespace

Tensor rounded(const Tensor& weight) {
  if (weight.dtype() == DType::bfloat16) return weight.detach();
  if (sharded_storage(weight)) return gathered(weight, DType::bfloat16);

  Storage& storage = *weight.impl().storage;
  const bool can_keep = storage.rounded.is_parameter && !storage.rounded.is_exposed && !storage.is_foreign();
  return can_keep && weight.numel() > 0 ? storage.rounded.of(weight) : rounded_anew(weight);
}

bool is_of_parameter(const Tensor& tensor) {
  return tensor.impl().storage->rounded.is_parameter;
}

Tensor RoundedCopies::of(const Tensor& weight) {
  Moment now = {version_of(weight), weight.device().is_cuda() ? Graph::launches.load() : 0,
                backend(weight).runtime.last_launch()};
  const auto* first = reinterpret_cast<const float*>(weight.impl().data);
  const int64_t extent = extent_of(weight);

  const std::lock_guard lock(mutex_);
  if (now != made_at_) copies_.clear();
  made_at_ = std::move(now);

  for (const auto& [source, values] : copies_) {
    if (source <= first && first + extent <= source + values.numel())
      return strided_view(values, weight.shape(), weight.strides(), first - source);
  }

  // A few columns of a wide matrix are not worth a copy of all that lies between them.
  if (extent > 4 * weight.numel()) return rounded_anew(weight);

  // Copies never overlap, or a window that slides over a parameter would pile them up. The new one takes in
  // those of about its size, so that groups of a matrix's columns end up sharing one.
  const float *begin = first, *end = first + extent;

  std::erase_if(copies_, [&](const Copy& copy) {
    const float* its_end = copy.source + copy.values.numel();
    if (its_end <= first || first + extent <= copy.source) return false;

    if (copy.values.numel() <= 2 * extent) {
      begin = std::min(begin, copy.source);
      end = std::max(end, its_end);
    }
    return true;
  });

  copies_.push_back({begin, strided_view(weight, {end - begin}, {1}, begin - first).to(DType::bfloat16)});
  return strided_view(copies_.back().values, weight.shape(), weight.strides(), first - begin);
}

}  // namespace tandem::detail
