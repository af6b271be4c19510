#include <algorithm>
#include <cstring>

#include <sched.h>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/nvml.h>
#include <tandem/core/settings.h>
#include <tandem/distributed/comm/cores.h>
#include <tandem/distributed/comm/neighbours.h>

namespace tandem::detail {
namespace {

cpu_set_t own_cores() {
  cpu_set_t cores = {};
  sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

/// Linux leaves out the cores that the job's cgroup forbids, and changes nothing if that is all of them.
void move_to(const cpu_set_t& cores) {
  sched_setaffinity(0, sizeof cores, &cores);
}

/// What this thread would get by asking for `wanted`.
cpu_set_t granted(const cpu_set_t& wanted) {
  const cpu_set_t given = own_cores();
  move_to(wanted);

  const cpu_set_t cores = own_cores();
  move_to(given);
  return cores;
}

/// Whether this thread has fewer cores than it could take. A container's limit is no binding.
bool is_bound() {
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);

  const cpu_set_t given = own_cores();
  all = granted(all);
  return !CPU_EQUAL(&given, &all);
}

cpu_set_t cores_to_take(Device device) {
  const bool is_wanted = is_switched_on("TANDEM_NUMA_BINDING", /*by_default=*/true);
  if (!is_wanted || device.is_cpu() || is_bound()) return own_cores();

  const std::optional<nvml::Gpu> gpu = nvml::Gpu::at_bus_id(gpu_info(device).bus_id);
  const std::optional<cpu_set_t> near = gpu ? gpu->near_cores() : std::nullopt;
  return near ? granted(*near) : own_cores();
}

int count_ranks_with(const cpu_set_t& cores, GroupImpl& world, const std::vector<int>& neighbours) {
  const std::string own(reinterpret_cast<const char*>(&cores), sizeof cores);
  const std::vector<std::string> all = world.all_gather_text(init_call, own);

  return static_cast<int>(std::ranges::count_if(neighbours, [&](int rank) { return all[rank] == own; }));
}

}  // namespace

void bind_to_cores_near(Device device, GroupImpl& world, const std::vector<int>& neighbours) {
  const cpu_set_t given = own_cores();
  const cpu_set_t near = cores_to_take(device);

  // A job on a shared machine may have been given only a few cores of some node.
  constexpr double enough = 4;
  const double share = static_cast<double>(CPU_COUNT(&near)) / count_ranks_with(near, world, neighbours);
  const bool is_squeezed =
      share < std::min(enough, static_cast<double>(CPU_COUNT(&given)) / neighbours.size());

  const std::vector<std::string> objections = world.all_gather_text(init_call, is_squeezed ? "no" : "");
  const auto objects = [&](int rank) { return !objections[rank].empty(); };
  if (CPU_EQUAL(&near, &given) || std::ranges::any_of(neighbours, objects)) return;

  move_to(near);
  set_num_threads(std::min(num_threads(), CPU_COUNT(&near)));
}

int count_ranks_on_same_cores(GroupImpl& world, const std::vector<int>& neighbours) {
  return count_ranks_with(own_cores(), world, neighbours);
}

}  // namespace tandem::detail
