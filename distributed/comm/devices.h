#pragma once

#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/comm/host/mesh.h>
#include <tandem/distributed/init.h>

namespace tandem::detail {

/// Which ranks share this machine.
struct Neighbours {
  std::vector<int> ranks;
  int index = 0;          ///< Of this rank, among them.
  int on_same_cores = 1;  ///< All of them, or fewer where a launcher has given the ranks cores of their own.
};

Neighbours find_neighbours(GroupImpl& world);

/// Gives the mesh rings to the neighbours, unless one of them cannot or may not share memory, or is on
/// another host to NCCL.
void share_memory(GroupImpl& world, const Neighbours& neighbours, Mesh& mesh);

/// Throws if a GPU is asked for and there is none.
bool uses_gpu(const dist::InitOptions& options);

/// Ranks take the machine's GPUs in turn. The calling thread selects this one.
Device device_for(const dist::InitOptions& options, int local_rank);

/// Decides, alike on all ranks, whether NCCL carries the GPU tensors, and if so sets its variables. Throws if
/// it is asked for and cannot.
bool choose_nccl(GroupImpl& world, Device device, dist::Transport transport, bool on_loopback);

}  // namespace tandem::detail
