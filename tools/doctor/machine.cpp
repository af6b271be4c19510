#include "machine.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <dlfcn.h>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/nvml.h>
#include <tandem/core/settings.h>
#include <tandem/distributed/comm/shared_memory.h>

namespace tandem::tools {
namespace {

using namespace detail;

/// NCCL, cuBLASLt and cuDNN all give 2.28.9 as 22809.
std::string version_text(int64_t version) {
  return text(version / 10000, ".", version / 100 % 100, ".", version % 100);
}

template <class Function>
Function* find(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

/// The versions that run, which need not be those that were compiled against.
std::vector<std::pair<std::string, std::string>> find_libraries(int cuda_runtime) {
  std::vector<std::pair<std::string, std::string>> libraries = {{"Tandem", TANDEM_VERSION}};
  if (cuda_runtime == 0) return libraries;

  libraries.emplace_back("CUDA", cuda_version_text(cuda_runtime));

  if (void* library = open_gpu_library(text("libcublasLt.so.", cuda_runtime / 1000))) {
    const auto version = find<size_t()>(library, "cublasLtGetVersion");
    if (version) libraries.emplace_back("cuBLASLt", version_text(version()));
  }
  if (const auto version = find<size_t()>(RTLD_DEFAULT, "cudnnGetVersion")) {
    libraries.emplace_back("cuDNN", version_text(version()));
  }

  int nccl = 0;
  const auto get_nccl_version = find<int(int*)>(RTLD_DEFAULT, "ncclGetVersion");
  if (get_nccl_version && get_nccl_version(&nccl) == 0) libraries.emplace_back("NCCL", version_text(nccl));

  return libraries;
}

std::optional<nvml::Gpu> managed(const VisibleGpu& gpu) {
  return nvml::Gpu::at_bus_id(gpu.info.bus_id);
}

std::string link_between(const VisibleGpu& from, const VisibleGpu& to) {
  if (from.device == to.device) return "";

  const std::optional<nvml::Gpu> first = managed(from);
  const std::optional<nvml::Gpu> second = managed(to);
  if (first && second && first->has_nvlink_to(*second)) return "NVLink";

  const std::optional<nvml::Gpu::Path> path = first && second ? first->pcie_path_to(*second) : std::nullopt;
  const char* way = !path                                   ? "an unknown link"
                    : *path == nvml::Gpu::Path::pcie_switch ? "a PCIe switch"
                    : *path == nvml::Gpu::Path::processor   ? "PCIe through the CPU"
                                                            : "PCIe across CPU sockets";
  return text(way, can_access_peer(from.device, to.device) ? "" : " without peer access");
}

std::vector<VisibleGpu> find_gpus() {
  std::vector<VisibleGpu> gpus;
  for (int index = 0; index < cuda_device_count(); ++index) {
    const Device device = Device::cuda(index);
    gpus.push_back({.device = device, .info = gpu_info(device)});
  }

  for (VisibleGpu& gpu : gpus) {
    if (const std::optional<nvml::Gpu> card = managed(gpu)) {
      gpu.pcie_lanes = card->pcie_lanes();
    }
    for (const VisibleGpu& other : gpus) {
      gpu.links.push_back(link_between(gpu, other));
    }
  }
  return gpus;
}

std::vector<std::string> find_hidden_gpus(const std::vector<VisibleGpu>& visible) {
  std::vector<std::string> hidden;

  for (int index = 0; index < nvml::Gpu::count(); ++index) {
    const std::optional<nvml::Gpu> card = nvml::Gpu::at_index(index);
    if (!card || std::ranges::count(visible, card, managed) > 0) continue;

    hidden.push_back(text("GPU ", index, " (", card->name().value_or("unnamed"), ")"));
  }
  return hidden;
}

}  // namespace

Machine look_at_machine() {
  Machine machine = {.processor = device_name(Device::cpu()),
                     .cores = num_threads(),
                     .cuda = cuda_versions(),
                     .driver = nvml::driver_version(),
                     .libraries = find_libraries(cuda_versions().runtime),
                     .gpus = find_gpus(),
                     .shared_memory_shortage = shared_memory_shortage()};

  if (machine.gpus.empty()) machine.why_no_gpu = why_no_cuda();

  if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const bool cuda_works =
        machine.cuda.runtime > 0 && machine.cuda.driver / 1000 >= machine.cuda.runtime / 1000;

    machine.visible_devices = list;
    if (cuda_works) machine.hidden_gpus = find_hidden_gpus(machine.gpus);
  }
  return machine;
}

std::string cuda_version_text(int version) {
  return text(version / 1000, ".", version / 10 % 100);
}

std::string visible_devices_for(const Machine& machine, const std::vector<Device>& kept) {
  std::vector<std::string> entries;
  std::istringstream list(machine.visible_devices.value_or(""));
  for (std::string entry; std::getline(list, entry, ',');) {
    entries.push_back(entry);
  }

  std::string value;
  for (const Device gpu : kept) {
    value += text(value.empty() ? "" : ",", entries.empty() ? text(gpu.index()) : entries.at(gpu.index()));
  }
  return value;
}

}  // namespace tandem::tools
