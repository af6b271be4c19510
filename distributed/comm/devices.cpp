#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/devices.h>

namespace tandem::detail {

bool uses_gpu(const dist::InitOptions& options) {
  if (options.device == dist::DeviceKind::cpu) return false;
  if (cuda_device_count() > 0) return true;

  if (options.device == dist::DeviceKind::cuda) fail("dist::init: a GPU was asked for, but ", why_no_cuda());
  return false;
}

Device device_for(const dist::InitOptions& options, int local_rank) {
  return uses_gpu(options) ? Device::cuda(local_rank % cuda_device_count()) : Device::cpu();
}

void select_device(Device device) {
  backend(device).runtime.native_stream();
}

}  // namespace tandem::detail
