#pragma once

#include <atomic>

#include <tandem/distributed/comm/gloo/queue.h>
#include <tandem/distributed/comm/nccl/nccl.h>

namespace tandem::detail {

/// All that a rank holds for talking to the others. It lasts until the process ends: were its links closed
/// while an exception unwinds `main`, the peers would see them break before the cause was known.
struct Session {
  Session(const World& world, Store joined_store, const std::string& address, const Deadline& deadline)
      : rank(world.rank),
        store(std::move(joined_store)),
        mesh(store, world, address, deadline),
        host(mesh),
        gloo(host) {}

  const int rank;
  Store store;
  Mesh mesh;
  HostCollectives host;
  GlooQueue gloo;
  std::unique_ptr<NcclQueue> nccl;  ///< Null unless NCCL carries the GPU tensors.

  std::atomic<bool> in_call = false;
};

/// Null until dist::init has joined two or more ranks.
Session* session();

}  // namespace tandem::detail
