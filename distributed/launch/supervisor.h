#pragma once

#include <string>

#include <tandem/distributed/launch/world.h>

// Rank 0 of a world that dist::init started watches the other ranks from a thread. At the first failure of
// any rank it prints the cause and ends them all, itself too.
namespace tandem::detail {

/// Starts ranks 1 and up. When this process exits it waits for them, for `deadline` seconds at most.
void start_ranks(const World& world, double deadline);

/// Until this is called, a rank that ends has failed whatever its status.
void note_that_ranks_joined();

/// Whether the ranks were started by dist::init or `tandem run`.
bool is_supervised();

/// Before throwing for a lost peer: gives the supervisor time to end all ranks with the cause, lest this
/// effect be taken for it.
void leave_time_for_supervisor();

/// Hands this rank's cause to the supervisor. False if there is none.
bool tell_supervisor(const std::string& cause);

}  // namespace tandem::detail
