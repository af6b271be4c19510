#include <algorithm>
#include <cstdlib>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/nvml.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/nccl/choice.h>
#include <tandem/distributed/comm/nccl/nccl.h>
#include <tandem/distributed/comm/neighbours.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {
namespace {

/// A test aid: each rank poses as a host of its own, so that NCCL accepts ranks that share a GPU.
void pose_as_separate_host(int rank) {
  setenv("NCCL_HOSTID", text("tandem-rank-", rank).c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
  setenv("NCCL_NET", "Socket", 1);
  setenv("NCCL_NET_PLUGIN", "none", 1);

  for (const char* name : {"NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_IB_DISABLE"}) {
    setenv(name, "1", 1);
  }
  for (const char* name : {"NCCL_NVLS_ENABLE", "NCCL_MNNVL_ENABLE", "NCCL_RAS_ENABLE"}) {
    setenv(name, "0", 1);
  }
}

/// This rank's GPU as NCCL tells GPUs apart, however each process numbers them.
std::string seat_of(Device device) {
  const std::string posed_host = environment_variable("NCCL_HOSTID");
  return text("the GPU at ", gpu_info(device).bus_id, " of host ",
              posed_host.empty() ? host_identity() : posed_host);
}

bool all_equal(const std::vector<std::string>& texts) {
  return std::all_of(texts.begin(), texts.end(), [&](const std::string& other) { return other == texts[0]; });
}

bool all_distinct(std::vector<std::string> texts) {
  std::sort(texts.begin(), texts.end());
  return std::adjacent_find(texts.begin(), texts.end()) == texts.end();
}

/// Empty if NCCL can serve these ranks.
std::string obstacle_to_nccl(GroupImpl& world, Device device) {
  const char* ability = device.is_cpu()        ? "on the CPU"
                        : is_built_with_nccl() ? "ready"
                                               : "built without NCCL";
  const std::vector<std::string> abilities = world.all_gather_text(init_call, ability);
  if (!all_equal(abilities) || abilities[0] != "ready") return texts_by_rank(world.team().ranks, abilities);

  const std::vector<std::string> seats = world.all_gather_text(init_call, seat_of(device));
  return all_distinct(seats) ? "" : texts_by_rank(world.team().ranks, seats);
}

const char* transport_name(dist::Transport transport) {
  return transport == dist::Transport::nccl   ? "nccl"
         : transport == dist::Transport::gloo ? "gloo"
                                              : "automatic";
}

/// The library that is loaded need not be the one of the build, nor the same on every machine.
void refuse_old_nccl(GroupImpl& world) {
  const std::string why = why_nccl_is_too_old();
  const std::vector<std::string> versions =
      world.all_gather_text(init_call, why.empty() ? "new enough" : why);
  if (why.empty() && all_equal(versions)) return;

  fail("dist::init: NCCL is too old (", texts_by_rank(world.team().ranks, versions),
       "); put a newer one first on LD_LIBRARY_PATH, or use the Gloo transport");
}

bool holds_on_any_rank(GroupImpl& world, bool condition) {
  return std::ranges::count(world.all_gather_text(init_call, condition ? "yes" : ""), "yes") > 0;
}

bool cuda_sees(const std::string& bus_id) {
  for (int index = 0; index < cuda_device_count(); ++index) {
    if (gpu_info(Device::cuda(index)).bus_id == bus_id) return true;
  }
  return false;
}

/// CUDA_VISIBLE_DEVICES hides nothing from NVML, but a cgroup does.
bool nvml_sees(const std::string& bus_id) {
  return nvml::Gpu::at_bus_id(bus_id).has_value();
}

/// The user's own value stays.
void set_default(const char* variable, const char* value) {
  setenv(variable, value, /*overwrite=*/0);
}

}  // namespace

NcclChoice choose_nccl(GroupImpl& world, const std::vector<int>& neighbours, Device device,
                       dist::Transport transport, bool on_loopback) {
  const std::vector<std::string> wishes = world.all_gather_text(init_call, transport_name(transport));
  if (!all_equal(wishes)) {
    fail("dist::init: the ranks ask for different transports: ", texts_by_rank(world.team().ranks, wishes));
  }
  if (transport == dist::Transport::gloo) return NcclChoice::unused;

  if (on_loopback && environment_variable("TANDEM_NCCL_LOOPBACK") == "1") pose_as_separate_host(world.rank());

  const std::string obstacle = obstacle_to_nccl(world, device);
  if (!obstacle.empty()) {
    if (transport != dist::Transport::nccl) return NcclChoice::unused;
    fail("dist::init: NCCL needs a GPU of its own for every rank (", obstacle,
         "); start fewer ranks, or let them share through Gloo");
  }
  refuse_old_nccl(world);

  // Connecting at first use would fall into a step, or into its capture.
  set_default("NCCL_RUNTIME_CONNECT", "0");

  // An NVSwitch does not add in a fixed order.
  set_default("NCCL_NVLS_ENABLE", "0");

  if (on_loopback) set_default("NCCL_SOCKET_IFNAME", "=lo");

  const std::vector<std::string> bus_ids = world.all_gather_text(init_call, gpu_info(device).bus_id);
  const auto misses_a_gpu = [&](bool (*sees)(const std::string&)) {
    const auto is_seen = [&](int rank) { return sees(bus_ids[rank]); };
    return holds_on_any_rank(world, is_seen(world.rank()) && !std::ranges::all_of(neighbours, is_seen));
  };

  // Drivers can refuse host memory that was allocated for a GPU which they do not show. /dev/shm works.
  if (misses_a_gpu(cuda_sees)) set_default("NCCL_CUMEM_HOST_ENABLE", "0");
  if (!misses_a_gpu(nvml_sees)) return NcclChoice::used;

  // NCCL would try to map the hidden GPUs' memory. The host's it can share.
  set_default("NCCL_P2P_DISABLE", "1");
  return NcclChoice::without_peer_access;
}

}  // namespace tandem::detail
