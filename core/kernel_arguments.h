#pragma once

#include <type_traits>

#include <tandem/core/tensor.h>

// The part of <tandem/cuda.h> that needs no CUDA. Nothing in `detail` is public API.
namespace tandem::detail {

/// Selects a GPU, and returns its cudaStream_t. Throws in the name of `op` for the CPU.
void* stream_of(const char* op, Device device);

/// The first element of `tensor`, once it is known to suit a kernel that runs on `device`.
void* checked_pointer(const char* kernel, Device device, const Tensor& tensor, DType dtype, bool is_written);

/// What a kernel gets for one of its parameters: a tensor's elements, or any other argument as it is.
template <class Parameter, class Argument>
decltype(auto) kernel_argument(const char* kernel, Device device, const Argument& argument) {
  if constexpr (std::is_base_of_v<Tensor, Argument>) {
    static_assert(std::is_pointer_v<Parameter>, "a kernel takes a tensor as a pointer to its elements");
    using Element = std::remove_pointer_t<Parameter>;

    return static_cast<Parameter>(
        checked_pointer(kernel, device, argument, dtype_of<Element>(), !std::is_const_v<Element>));
  } else {
    return argument;
  }
}

}  // namespace tandem::detail
