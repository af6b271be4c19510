#pragma once

#include <span>

#include <tandem/core/tensor.h>

// Ids reach a GPU from the host. Keeping the host's copy lets a step count them without waiting for the GPU.
namespace tandem::detail {

bool holds_ids(const Tensor& tensor);

/// Keeps a copy of those of `sources`, on the host, that hold ids, as the values of their twins in
/// `uploaded`. These are contiguous, and lie in order in one storage, whose earlier mirror is overwritten.
void mirror_ids(std::span<const Tensor> uploaded, std::span<const Tensor> sources);

/// The same ids on the host: themselves, or a view of their mirror. Undefined if there is none, or if their
/// storage was written since.
Tensor host_mirror(const Tensor& ids);

inline bool has_mirror(const Tensor& tensor) {
  return holds_ids(tensor) && host_mirror(tensor).defined();
}

}  // namespace tandem::detail
