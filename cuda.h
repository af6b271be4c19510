#pragma once

#include <tandem/core/detail/launch.h>
#include <tandem/core/factories.h>

// For your own kernels. This is the only public header that needs CUDA, so <tandem/tandem.h> leaves it out.
//
//   __global__ void cube_kernel(const float* x, float* y, int64_t count);
//
//   const Tensor y = empty(x.shape(), x.options());
//   cuda::launch("cube", cube_kernel, x.device(), {.grid = blocks, .block = 256}, x, y, x.numel());
namespace tandem::cuda {

/// Makes `device` this thread's current GPU, and returns the stream on which Tandem queues its work there.
inline cudaStream_t stream(Device device) {
  return static_cast<cudaStream_t>(detail::stream_of("cuda::stream", device));
}

/// `{.grid = blocks, .block = threads, .shared_bytes = 0}`
using detail::LaunchShape;

/// Unwritten memory for `count` values of any plain type, from the caching allocator. It may be dropped as
/// soon as its kernels are queued. If it is made during a capture, the graph keeps it for the replays.
template <class T>
class Scratch {
 public:
  Scratch(Device device, int64_t count)
      : bytes_(empty({count, int64_t{sizeof(T)}}, {.dtype = DType::uint8, .device = device})) {}

  T* data() const { return static_cast<T*>(bytes_.raw_data()); }

 private:
  Tensor bytes_;
};

/// Throws unless a CUDA call succeeded: `check(cudaEventRecord(event, stream), "recording an event")`.
inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) detail::throw_cuda_error(status, what);
}

/// Queues `kernel` on `stream(device)`, or throws in its `name`. An empty grid queues nothing.
///
/// A Tensor may be passed for a pointer. It must be contiguous, on `device`, and of the pointer's type.
/// Unless the pointer is to const, the tensor counts as changed in place.
template <class... Parameters, class... Arguments>
void launch(const char* name, void (*kernel)(Parameters...), Device device, const LaunchShape& shape,
            const Arguments&... arguments) {
  static_assert(sizeof...(Arguments) == sizeof...(Parameters),
                "the kernel takes another number of arguments");

  detail::KernelLaunch{name, shape, static_cast<cudaStream_t>(detail::stream_of(name, device))}.queue(
      kernel, detail::kernel_argument<Parameters>(name, device, arguments)...);
}

}  // namespace tandem::cuda
