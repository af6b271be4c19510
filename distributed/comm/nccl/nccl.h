#pragma once

#include <tandem/distributed/comm/host/transport.h>

// A build without NCCL links stubs for these.
namespace tandem::detail {

struct NcclSetup {
  Device device;
  double deadline;
  std::shared_ptr<const Team> world;
  Mesh& mesh;
  HostTransport& host;
  Store& store;  ///< The watchdog's thread takes it over.
};

inline constexpr const char* advice_on_isolated_gpus =
    "with srun, give --gpus-per-node in place of --gpus-per-task, or add --gpu-bind=none";

bool is_built_with_nccl();

/// Empty unless the NCCL that this process has loaded is too old to use.
std::string why_nccl_is_too_old();

std::unique_ptr<Transport> open_nccl(const NcclSetup& setup);

}  // namespace tandem::detail
