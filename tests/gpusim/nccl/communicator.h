#pragma once

#include <set>

#include "nccl/transport.h"
#include "runtime/streams.h"

namespace gpusim {

/// One rank's end of a communicator. Work that is still queued keeps it alive.
struct Endpoint {
  Segment* segment;
  int rank;
  int size;
  int device;
  bool aborted = false;
  std::set<std::pair<int, int>> connected;  // By sender and receiver.

  Endpoint(const ncclUniqueId& id, int own_rank, int ranks, int gpu);
  Endpoint(const Endpoint&) = delete;
  ~Endpoint();

  Member& member(int other) const { return segment->members[other]; }
  Channel* channel(Traffic traffic, int from, int to) const { return &segment->channels[traffic][from][to]; }
};

}  // namespace gpusim

struct ncclComm {
  std::shared_ptr<gpusim::Endpoint> endpoint;
  bool blocking = true;

  /// What a call has left to do. If the communicator does not block, only ncclCommGetAsyncError moves it on.
  gpusim::Step unfinished{};
  ncclResult_t error = ncclSuccess;

  gpusim::Position last_work{};
  std::shared_ptr<bool> held_by_graphs = std::make_shared<bool>();
};

namespace gpusim {

/// These only begin the work, and leave the rest in `unfinished`.
ncclComm* join_communicator(const ncclUniqueId& id, int rank, int size, int device, bool blocking);
void split_communicator(ncclComm& parent, int color, int key, bool blocking, ncclComm** child);

/// Returns whether nothing is left unfinished.
bool make_progress(ncclComm& communicator);
void destroy_communicator(ncclComm* communicator);

}  // namespace gpusim
