#pragma once

#include <functional>
#include <optional>
#include <type_traits>

#include <tandem/core/tensor.h>

// Declared here so that this header needs neither DLPack's nor CUDA's.
struct DLManagedTensor;
struct CUstream_st;

// Sharing memory with other libraries, without a copy. Autograd does not see what they write.
namespace tandem {

struct BlobOptions {
  std::optional<DType> dtype = {};  ///< By default the pointer's type, and float32 for `void*`.
  Device device = {};
  Shape strides = {};  ///< In elements. Row-major by default.

  /// Called once, when no tensor, queued kernel or captured graph can use the memory any more. It must not
  /// throw. Without one, the caller keeps the memory for that long.
  std::function<void(void* data)> deleter = {};
};

/// A tensor over memory that Tandem did not allocate. If this throws, the deleter is not called.
Tensor from_blob(void* data, const Shape& shape, BlobOptions options = {});

/// T is a dtype's own type. Pass raw storage, such as `uint16_t*`, as `void*` with a `dtype`.
template <class T>
Tensor from_blob(T* data, const Shape& shape, BlobOptions options = {}) {
  static_assert(!std::is_const_v<T>,
                "any tensor can be written; cast the const away if this one will not be");

  if (!options.dtype) options.dtype = dtype_of<T>();
  return from_blob(static_cast<void*>(data), shape, std::move(options));
}

// On a GPU, `stream` is the cudaStream_t on which the other library works with the tensor. The default
// stream, which PyTorch uses unless told otherwise, is always ordered with Tandem's.

/// Takes over `managed`, unless it throws. Tandem's work comes after what is queued on `stream` so far.
Tensor from_dlpack(DLManagedTensor* managed, CUstream_st* stream = nullptr);

/// The receiver calls the result's deleter, which waits for `stream`. What is queued there from now on comes
/// after Tandem's work so far.
DLManagedTensor* to_dlpack(const Tensor& tensor, CUstream_st* stream = nullptr);

}  // namespace tandem
