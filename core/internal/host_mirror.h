#pragma once

#include <tandem/core/tensor.h>

// Ids reach a GPU from the host. Keeping the host's copy lets a step count them without waiting for the GPU.
namespace tandem::detail {

bool is_id_type(DType dtype);

/// Keeps a copy of `source`, on the host, whose bytes `uploaded` has just been given. Both are contiguous,
/// and `uploaded` starts its storage.
void mirror_on_host(const Tensor& uploaded, const Tensor& source);

/// The elements of `tensor` on the host: itself, or a view of its mirror. Undefined if there is none, or if
/// the tensor was written since.
Tensor host_mirror(const Tensor& tensor);

}  // namespace tandem::detail
