#pragma once

#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/comm/host/mesh.h>

namespace tandem::detail {

inline constexpr const char* init_call = "dist::init";

/// Machines may share a name, but hardly a boot id.
std::string host_identity();

/// Which ranks share this machine.
struct Neighbours {
  std::vector<int> ranks;
  int index = 0;  ///< Of this rank, among them.
};

Neighbours find_neighbours(GroupImpl& world);

/// Gives the mesh rings to the neighbours, unless one of them cannot or may not share memory, or is on
/// another host to NCCL.
void share_memory(GroupImpl& world, const Neighbours& neighbours, Mesh& mesh);

}  // namespace tandem::detail
