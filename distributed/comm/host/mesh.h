#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/host/gloo_link.h>
#include <tandem/distributed/comm/host/rings.h>
#include <tandem/distributed/comm/host/spinner.h>
#include <tandem/distributed/launch/world.h>

namespace tandem::detail {

/// A link to every other rank. All groups share it, which is what keeps a process's calls in one order.
///
/// Every link is a connection of Gloo's. Between ranks that share memory, rings carry the messages in its
/// place, and the connection only tells of the peer's end.
class Mesh {
 public:
  Mesh(Store& store, const World& world, const std::string& address, const Deadline& deadline);

  int size() const { return static_cast<int>(links_.size()); }
  void set_deadline(double seconds);

  /// Lets the thread that made the mesh keep its core while it waits briefly.
  void note_own_core() { spinner_.note_own_core(); }

  /// See Rings. All of `ranks` call it between the same two exchanges.
  void use_rings(std::unique_ptr<Segment> segment, std::vector<int> ranks);

  /// Whether the rings reach all of the team.
  bool shares_memory(const Team& team) const;

  /// Does all the swaps, which it reorders and uses up, for one thread at a time. A missing or lost peer
  /// closes the mesh, and throws in the name of `call`.
  void exchange(const Call& call, std::span<Swap> swaps);

  /// Closes the mesh with `cause`, and throws it.
  [[noreturn]] void give_up(const std::string& cause);

  // These are for any thread.

  /// Tells the peers why no more will come. Only the first call counts. An empty cause is a normal end.
  /// An exchange that is under way throws the cause.
  void close(const std::string& cause);

  /// Makes `close` do nothing from now on.
  void keep_silent();

  /// What has befallen `peer`, or has closed this mesh. Empty while it runs, and after a normal end.
  std::string failure_of(int peer) const;

  /// For the end of a cause: which peers' machines no longer answer. Empty if all do.
  std::string note_on_cut_links() const;

 private:
  void send_pieces(const Call& call, std::span<Swap> swaps);
  void receive_pieces(const Call& call, std::span<Swap> swaps);

  void exchange_through_rings(const Call& call, std::span<const Swap> near, std::span<const Swap> far);
  void check_on_near_peers(const Call& call, const Rings& rings, const Deadline& deadline,
                           std::span<const Swap> far);

  std::string unread_last_words(int peer) const;

  [[noreturn]] void miss_deadline(const Call& call, std::vector<int> missing);
  [[noreturn]] void lose(const Call& call, int peer, const Deadline& deadline, const char* reason);

  const int rank_;
  std::vector<std::unique_ptr<GlooLink>> links_;
  std::optional<Rings> rings_;
  Spinner spinner_;
  double deadline_ = 0;

  std::vector<pollfd> awaited_;  ///< One for each swap; negative once nothing is to come.

  std::once_flag closing_;
  std::atomic<bool> closed_ = false;
  std::string why_closed_;  ///< Written once, before `closed_`.
};

}  // namespace tandem::detail
