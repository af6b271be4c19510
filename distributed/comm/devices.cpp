#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <sched.h>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/devices.h>
#include <tandem/distributed/comm/nccl/nccl.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {
namespace {

constexpr const char* call_name = "dist::init";

std::string first_line(const char* path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

/// Machines may share a name, but hardly a boot id.
std::string host_identity() {
  return text(first_line("/proc/sys/kernel/hostname"), " (", first_line("/proc/sys/kernel/random/boot_id"),
              ")");
}

std::string allowed_cores() {
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof(cores), &cores);
  return {reinterpret_cast<const char*>(&cores), sizeof(cores)};
}

bool allows_shared_memory() {
  const std::string value = environment_variable("TANDEM_SHARED_MEMORY");
  if (!value.empty() && value != "0" && value != "1") {
    fail("dist::init: TANDEM_SHARED_MEMORY is '", value, "', but must be 0 or 1");
  }
  return value != "0";
}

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

/// This rank's GPU as NCCL tells GPUs apart.
std::string seat_of(Device device) {
  const std::string posed_host = environment_variable("NCCL_HOSTID");
  return text(gpu_identity(device), " of host ", posed_host.empty() ? host_identity() : posed_host);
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
  const std::vector<std::string> abilities = world.all_gather_text(call_name, ability);
  if (!all_equal(abilities) || abilities[0] != "ready") return texts_by_rank(world.team().ranks, abilities);

  const std::vector<std::string> seats = world.all_gather_text(call_name, seat_of(device));
  return all_distinct(seats) ? "" : texts_by_rank(world.team().ranks, seats);
}

const char* transport_name(dist::Transport transport) {
  return transport == dist::Transport::nccl   ? "nccl"
         : transport == dist::Transport::gloo ? "gloo"
                                              : "automatic";
}

}  // namespace

Neighbours find_neighbours(GroupImpl& world) {
  const std::vector<std::string> hosts = world.all_gather_text(call_name, host_identity());
  const auto own = hosts.begin() + world.rank();
  const std::vector<std::string> cores = world.all_gather_text(call_name, *own + allowed_cores());

  std::vector<int> ranks;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (hosts[rank] == *own) ranks.push_back(rank);
  }

  return {.ranks = ranks,
          .index = static_cast<int>(std::count(hosts.begin(), own, *own)),
          .on_same_cores = static_cast<int>(std::count(cores.begin(), cores.end(), cores[world.rank()]))};
}

void share_memory(GroupImpl& world, const Neighbours& neighbours, Mesh& mesh) {
  const std::vector<int>& ranks = neighbours.ranks;
  const bool is_wanted = allows_shared_memory() && ranks.size() > 1;
  const size_t bytes = is_wanted ? Rings::bytes_for(static_cast<int>(ranks.size())) : 0;

  auto segment = std::make_unique<Segment>();
  const bool is_first = neighbours.index == 0;
  const std::string address =
      world.all_gather_text(call_name, is_wanted && is_first ? segment->create(bytes) : "")[ranks[0]];
  if (is_wanted && !is_first) segment->open(address, bytes);

  const std::string ready = "ready on " + environment_variable("NCCL_HOSTID");
  const std::vector<std::string> answers = world.all_gather_text(call_name, segment->data() ? ready : "");
  segment->withdraw();

  if (std::all_of(ranks.begin(), ranks.end(), [&](int rank) { return answers[rank] == ready; })) {
    mesh.use_rings(std::move(segment), ranks);
  }
}

bool uses_gpu(const dist::InitOptions& options) {
  if (options.device == dist::DeviceKind::cpu) return false;
  if (cuda_device_count() > 0) return true;

  if (options.device == dist::DeviceKind::cuda) fail("dist::init: a GPU was asked for, but ", why_no_cuda());
  return false;
}

Device device_for(const dist::InitOptions& options, int local_rank) {
  if (!uses_gpu(options)) return Device::cpu();

  // Or else the first pinned allocation would open a context on GPU 0.
  const Device device = Device::cuda(local_rank % cuda_device_count());
  backend(device).runtime.native_stream();
  return device;
}

bool choose_nccl(GroupImpl& world, Device device, dist::Transport transport, bool on_loopback) {
  const std::vector<std::string> wishes = world.all_gather_text(call_name, transport_name(transport));
  if (!all_equal(wishes)) {
    fail("dist::init: the ranks ask for different transports: ", texts_by_rank(world.team().ranks, wishes));
  }
  if (transport == dist::Transport::gloo) return false;

  if (on_loopback && environment_variable("TANDEM_NCCL_LOOPBACK") == "1") pose_as_separate_host(world.rank());

  const std::string obstacle = obstacle_to_nccl(world, device);
  if (!obstacle.empty()) {
    if (transport != dist::Transport::nccl) return false;
    fail("dist::init: NCCL needs a GPU of its own for every rank (", obstacle,
         "); start fewer ranks, or let them share through Gloo");
  }

  // Neither overrides the user. Connecting at first use would fall into a step, or into its capture.
  setenv("NCCL_RUNTIME_CONNECT", "0", 0);
  if (on_loopback) setenv("NCCL_SOCKET_IFNAME", "=lo", 0);
  return true;
}

}  // namespace tandem::detail
