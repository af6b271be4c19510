#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include <tandem/distributed/launch/process.h>
#include <tandem/distributed/launch/store/socket.h>

namespace tandem::detail {

/// More ranks than this on one machine is a slip of the finger, and would bring the machine down.
inline constexpr int most_children = 256;

struct Failure {
  int rank = -1;  ///< Negative if it is no rank's.
  std::string cause;
  int status = 1;
};

/// The ranks that this process has started, each with a lifeline. For one thread at a time.
class Children {
 public:
  Children() = default;
  ~Children() { end(); }
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  /// The calling thread must last as long as the rank.
  void start(int rank, Command command);

  /// Those that had not ended at the last `reap`.
  bool any_running() const { return !children_.empty(); }
  std::vector<int> running_ranks() const;
  std::vector<int> stopped_ranks() const;

  /// For the end of a cause: "; a signal or a debugger had stopped rank 1", or nothing.
  std::string note_on_stopped_ranks() const;

  /// Adds what to wait on for news, and returns how long to wait at most.
  Deadline add_lifelines(std::vector<pollfd>& sockets) const;

  /// Forgets the ranks that have ended, and returns the first failure among all.
  std::optional<Failure> reap();

  void pass_on(int signal) const;

  /// Kills the ranks, and waits until they are gone.
  void end();

 private:
  struct Child {
    int rank;
    pid_t pid;
    bool leads_group;

    const Socket* lifeline;  ///< Null once the child has closed its end,
    Deadline end_is_near;    ///< which it mostly does just before it can be reaped.
    std::string cause;       ///< Complete when it ends in a zero byte.

    void send(int signal) const;
    std::optional<Failure> check();
  };

  std::vector<Child> children_;

  /// They outlast their ranks, since one thread may be polling them while another ends the ranks.
  std::deque<Socket> lifelines_;
};

/// "signal 15 (Terminated)"
std::string signal_text(int number);

}  // namespace tandem::detail
