// The whole CUDA back end of a build without CUDA.

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/copy_stream.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>

namespace tandem {

int cuda_device_count() {
  return 0;
}

std::string detail::why_no_cuda() {
  return "this build has no CUDA";
}

detail::Backend& detail::cuda_backend(int index) {
  fail("cuda:", index, " is not available: ", why_no_cuda());
}

std::unique_ptr<detail::CopyStream> detail::make_copy_stream(Device gpu, int) {
  fail(gpu, " is not available: ", why_no_cuda());
}

detail::CachingAllocator& detail::pinned_allocator() {
  fail("pinned memory is not available: ", why_no_cuda());
}

detail::CudaVersions detail::cuda_versions() {
  return {};
}

Device detail::device_of_memory(const void*, Device claimed) {
  return claimed;
}

void* detail::open_gpu_library(const std::string&) {
  return nullptr;
}

// No Device of this build is a GPU.

detail::GpuInfo detail::gpu_info(Device) {
  fail(why_no_cuda());
}

bool detail::can_access_peer(Device, Device) {
  return false;
}

void detail::add_gpu_clock(Device, void*, int64_t*, int) noexcept {}

}  // namespace tandem
