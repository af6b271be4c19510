#include "problem.h"

#include <tandem/core/internal/kernels/gemm.h>

namespace tandem::detail::cuda::gemm {
namespace {

Factor describe_factor(const Tensor& tensor, int64_t row_dim, int64_t k_dim) {
  const int64_t rows = tensor.size(row_dim);
  const int64_t k = tensor.size(k_dim);

  // The stride of a dimension of size 1 means nothing.
  const bool k_major = k == 1 ? tensor.stride(row_dim) != 1 : tensor.stride(k_dim) == 1;
  const int64_t lines = k_major ? rows : k;
  const int64_t line_length = k_major ? k : rows;
  const int64_t line_stride = lines == 1 ? line_length : tensor.stride(k_major ? row_dim : k_dim);
  const int64_t batch_stride = tensor.dim() == 3 && tensor.size(0) > 1 ? tensor.stride(0) : 0;

  const void* data = tensor.raw_data();
  const uintptr_t steps = (line_length | line_stride | batch_stride) * size_of(tensor.dtype());
  return {.data = data,
          .line_stride = line_stride,
          .batch_stride = batch_stride,
          .k_major = k_major,
          .chunked = (reinterpret_cast<uintptr_t>(data) | steps) % 16 == 0};
}

template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? static_cast<T*>(tensor.raw_data()) : nullptr;
}

Arithmetic arithmetic_of(const Gemm& product) {
  if (product.a.dtype() == DType::bfloat16) return Arithmetic::bfloat16;
  return product.tf32 ? Arithmetic::tf32 : Arithmetic::float32;
}

}  // namespace

Problem describe(const Gemm& product) {
  return {.m = product.a.size(-2),
          .n = product.b.size(-1),
          .k = product.a.size(-1),
          .batches = product.out.dim() == 3 ? product.out.size(0) : 1,
          .a = describe_factor(product.a, -2, -1),
          .b = describe_factor(product.b, -1, -2),
          .out = {.data = product.out.raw_data(),
                  .bias = data_or_null<float>(product.bias),
                  .mask = data_or_null<void>(product.mask),
                  .row_sums = data_or_null<float>(product.row_sums),
                  .relu = product.relu,
                  .is_bfloat16 = product.out.dtype() == DType::bfloat16},
          .arithmetic = arithmetic_of(product)};
}

}  // namespace tandem::detail::cuda::gemm
