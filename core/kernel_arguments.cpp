#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/kernel_arguments.h>

namespace tandem::detail {

void* stream_of(const char* op, Device device) {
  if (device.is_cpu()) fail(op, ": the device is the CPU, which has no CUDA stream");
  return backend(device).runtime.native_stream();
}

void* checked_pointer(const char* kernel, Device device, const Tensor& tensor, DType dtype, bool is_written) {
  const auto refuse = [&](const auto&... problem) { fail(kernel, ": tensor ", tensor.shape(), problem...); };

  if (!tensor.defined()) fail(kernel, ": an argument is an undefined tensor; pass nullptr for no tensor");
  if (tensor.device() != device) refuse(" is on ", tensor.device(), ", but the kernel runs on ", device);
  if (tensor.dtype() != dtype) refuse(" is ", tensor.dtype(), ", but the kernel takes ", dtype);
  if (!tensor.is_contiguous()) refuse(" has strides ", tensor.strides(), "; pass its contiguous()");

  if (is_written) {
    if (is_tracked(tensor))
      refuse(" requires grad; take it as a pointer to const, or change it under NoGrad");
    mark_changed(tensor);
  }
  return tensor.raw_data();
}

}  // namespace tandem::detail
