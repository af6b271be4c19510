#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tandem/distributed/launch/world.h>

// A rank's side of being supervised. A rank that rank 0 or `tandem run` started holds a socket to it: the
// cause of a failure goes up, and the socket's closing tells that the supervisor has died.
namespace tandem::detail {

/// The "NAME=value" that hands these inherited descriptors to a new process. `last_resort` is where it is to
/// report the supervisor's death; negative if another rank does that.
std::string lifeline_variable(int lifeline, int last_resort);

bool has_lifeline();

/// False if there is no lifeline, or nobody at its end.
bool send_up_lifeline(const std::string& cause);

/// Ends this process when the one that started it dies. A rank that reports the death then gives the cause to
/// `last_words`. Ranks that were started by hand are left alone.
void end_with_starter(const World& world, std::function<void(const std::string& cause)> last_words);

/// "; a signal or a debugger had stopped rank 1", or nothing for no ranks.
std::string note_on_stopped(const std::vector<int>& ranks);

/// "error: rank 1: cause", on a line of its own. A negative rank is left out.
void print_cause(int rank, const std::string& cause);

}  // namespace tandem::detail
