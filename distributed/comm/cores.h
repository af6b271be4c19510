#pragma once

#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {

/// Keeps the calling thread, and those that it starts later, on the NUMA node of a GPU. Linux then takes
/// their memory from that node too. A thread that somebody has bound stays as it is. Ranks on the CPU call
/// it too, since others of the world may have GPUs.
void bind_to_cores_near(Device device, GroupImpl& world, const std::vector<int>& neighbours);

/// All of this machine's ranks, the `neighbours`, or fewer where they are bound to different cores.
int count_ranks_on_same_cores(GroupImpl& world, const std::vector<int>& neighbours);

}  // namespace tandem::detail
