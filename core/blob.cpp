#include <algorithm>

#include <tandem/core/external.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/blob.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace detail;

namespace {

/// Kernels count on what views give: no negative stride, and no shared element except by a stride of 0.
Shape checked_strides(const char* op, const Shape& shape, const Shape& given) {
  Shape strides = contiguous_strides(shape);
  if (given.empty()) return strides;
  if (given.size() != shape.size()) fail(op, ": strides ", given, " do not have the rank of shape ", shape);
  if (std::ranges::count(shape, 0) > 0) return strides;

  std::vector<std::pair<int64_t, int64_t>> steps;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) continue;  // its stride may be anything

    strides[dim] = given[dim];
    if (given[dim] != 0) steps.emplace_back(given[dim], shape[dim]);
  }
  std::ranges::sort(steps);

  int64_t extent = 1;
  for (const auto& [stride, size] : steps) {
    const char* problem = stride < 0                           ? "are negative"
                          : stride < extent                    ? "overlap or interleave"
                          : stride > (int64_t{1} << 59) / size ? "are too large"
                                                               : nullptr;
    if (problem) fail(op, ": strides ", given, " of shape ", shape, " ", problem, "; pass a contiguous copy");
    extent += stride * (size - 1);
  }
  return strides;
}

void check_pointer(const char* op, const void* data, const Shape& shape, const TensorOptions& options) {
  if (data == nullptr) fail(op, ": the pointer is null, but shape ", shape, " has elements");

  if (reinterpret_cast<uintptr_t>(data) % size_of(options.dtype) != 0) {
    fail(op, ": the pointer is not aligned to the ", size_of(options.dtype), " bytes of ", options.dtype);
  }
  if (const Device actual = device_of_memory(data, options.device); actual != options.device) {
    fail(op, ": the memory is on ", actual, ", but the device is given as ", options.device);
  }
}

}  // namespace

Tensor detail::view_of_blob(const char* op, void* data, const Shape& shape, const Shape& strides,
                            const TensorOptions& options) {
  const Tensor no_memory = empty({0}, options);
  if (checked_numel(op, shape) > 0) check_pointer(op, data, shape, options);

  Tensor view = strided_view(no_memory, shape, checked_strides(op, shape, strides));
  view.impl().data = static_cast<std::byte*>(data);
  return view;
}

void detail::call_when_unused(const Tensor& view, std::function<void()> give_back) {
  view.impl().storage->hold(backend(view).runtime.borrow(std::move(give_back)));
}

Tensor from_blob(void* data, const Shape& shape, BlobOptions options) {
  Tensor view = view_of_blob("from_blob", data, shape, options.strides,
                             {.dtype = options.dtype.value_or(DType::float32), .device = options.device});

  if (options.deleter)
    call_when_unused(view, [data, deleter = std::move(options.deleter)] { deleter(data); });
  return view;
}

}  // namespace tandem
