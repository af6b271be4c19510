#pragma once

#include <memory>
#include <type_traits>

#include <tandem/core/internal/fail.h>
#include <tandem/cuda.h>

namespace tandem::detail::cuda {

using tandem::cuda::check;

/// For an expected failure, and for calls that give something back. Those fail when CUDA has shut down at
/// exit, or after an error that the next checked call reports anyway.
inline void ignore(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
}

template <auto destroy>
struct Destroyer {
  void operator()(auto* handle) const { ignore(destroy(handle)); }
};

/// Owns one of CUDA's handles.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

}  // namespace tandem::detail::cuda
