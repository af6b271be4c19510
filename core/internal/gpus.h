#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <tandem/core/device.h>

// What there is to know about the GPUs, beyond their kernels. Defined in cuda_kernels.
namespace tandem::detail {

struct GpuInfo {
  std::string name;
  std::string bus_id;
  int64_t memory_bytes = 0;
  int architecture = 0;  ///< 90 for sm_90
};

// None of these takes a GPU's memory for a context.

GpuInfo gpu_info(Device gpu);
bool can_access_peer(Device gpu, Device peer);

/// As 13020 for 13.2.
struct CudaVersions {
  int runtime = 0;  ///< 0 in a build without CUDA.
  int driver = 0;   ///< The newest that the driver serves, or 0 if there is no driver.
};

CudaVersions cuda_versions();

/// Where `data` lies. It is `claimed` for managed memory, and while no GPU is in use: asking would start
/// CUDA.
Device device_of_memory(const void* data, Device claimed);

/// `dlopen`, by the search paths of this library. Null if there is no such file.
void* open_gpu_library(const std::string& file);

/// Queues `*total += sign * clock`, where the GPU's clock counts nanoseconds. A failure is left for the next
/// call on the GPU to report.
void add_gpu_clock(Device gpu, void* stream, int64_t* total, int sign) noexcept;

/// Such a GPU's times are made up, and must not be shown.
inline bool is_simulated(const std::string& device_name) {
  return device_name.ends_with("(simulated)");
}

}  // namespace tandem::detail
