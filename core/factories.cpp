#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace detail;

namespace {

CachingAllocator& allocator_for(const TensorOptions& options) {
  if (!options.pinned) return backend(options.device).runtime.allocator();

  if (!options.device.is_cpu()) fail("pinned memory is on the host, not on ", options.device);
  if (cuda_device_count() == 0) fail("pinned memory needs a GPU, but ", why_no_cuda());
  return pinned_allocator();
}

}  // namespace

int64_t detail::checked_numel(const char* op, const Shape& shape) {
  constexpr int64_t most_elements = int64_t{1} << 59;  // so that bytes cannot overflow either
  int64_t nonzero_product = 1;
  bool is_empty = false;

  for (const int64_t size : shape) {
    if (size < 0) fail(op, ": shape ", shape, " has a negative size");
    is_empty |= size == 0;

    if (size > 0 && (__builtin_mul_overflow(nonzero_product, size, &nonzero_product) ||
                     nonzero_product > most_elements)) {
      fail(op, ": shape ", shape, " has too many elements");
    }
  }
  return is_empty ? 0 : nonzero_product;
}

Tensor empty(Shape shape, TensorOptions options) {
  auto tensor = std::allocate_shared<TensorImpl>(PooledAllocator<TensorImpl>());

  tensor->numel = checked_numel("empty", shape);
  try {
    tensor->storage = std::allocate_shared<Storage>(PooledAllocator<Storage>(), allocator_for(options),
                                                    tensor->numel * size_of(options.dtype), options.pinned);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(text(error.what(), ", for a tensor of ", options.dtype, " ", shape));
  }

  tensor->data = tensor->storage->data();
  tensor->strides = contiguous_strides(shape);
  tensor->shape = std::move(shape);
  tensor->dtype = options.dtype;
  tensor->device = options.device;
  return Tensor(std::move(tensor));
}

Tensor full(Shape shape, double value, TensorOptions options) {
  return empty(std::move(shape), options).fill_(value);
}

Tensor zeros(Shape shape, TensorOptions options) {
  return full(std::move(shape), 0, options);
}

Tensor ones(Shape shape, TensorOptions options) {
  return full(std::move(shape), 1, options);
}

Tensor arange(int64_t count, Device device) {
  if (count < 0) fail("arange: the count must not be negative, but is ", count);

  Tensor result = empty({count}, {.dtype = DType::int64, .device = device});
  backend(device).elementwise.arange(result);
  return result;
}

}  // namespace tandem
