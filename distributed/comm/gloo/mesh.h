#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/gloo/link.h>
#include <tandem/distributed/comm/gloo/runs.h>
#include <tandem/distributed/launch/world.h>

namespace tandem::detail {

/// A link to every other rank. All groups share it, which is what keeps a process's calls in one order.
class Mesh {
 public:
  Mesh(Store& store, const World& world, const std::string& address, const Deadline& deadline);

  int size() const { return static_cast<int>(links_.size()); }
  void set_deadline(double seconds);

  /// Lets the thread that made the mesh spin briefly before it sleeps. For ranks with a core to themselves.
  void allow_spinning() { may_spin_ = true; }

  /// Does all the swaps and uses them up, for one thread at a time. A missing or lost peer closes the mesh,
  /// and throws in the name of `call`.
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
  void exchange_piece(const Call& call, std::span<Swap> swaps);
  bool wait_for_any(const Deadline& deadline);
  bool spin();
  std::string unread_last_words(int peer) const;

  [[noreturn]] void miss_deadline(const Call& call, const std::vector<int>& missing);
  [[noreturn]] void lose(const Call& call, int peer, const Deadline& deadline, const std::exception& error);

  const int rank_;
  std::vector<std::unique_ptr<Link>> links_;
  double deadline_ = 0;

  std::vector<pollfd> awaited_;  ///< One for each swap; negative once nothing is to come.

  std::once_flag closing_;
  std::atomic<bool> closed_ = false;
  std::string why_closed_;  ///< Written once, before `closed_`.

  const std::thread::id spinning_thread_ = std::this_thread::get_id();
  bool may_spin_ = false;
  int spin_penalty_ = 0;
  int waits_without_spin_ = 0;
};

}  // namespace tandem::detail
