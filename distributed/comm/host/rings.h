#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <tandem/core/pooled.h>
#include <tandem/distributed/comm/host/runs.h>
#include <tandem/distributed/comm/host/segment.h>

namespace tandem::detail {

/// Ring buffers in shared memory, one each way between every two ranks of a machine. A message of any length
/// streams through its ring, and no system call is made unless a rank sleeps.
///
/// They know nothing of failures: the mesh watches the peers' sockets for those.
class Rings {
 public:
  static size_t bytes_for(int rank_count);

  /// `ranks` are ascending, and all have `segment`, which holds zeros.
  Rings(std::unique_ptr<Segment> segment, std::vector<int> ranks, int self);

  bool reach(int rank) const;

  /// Takes on swaps with ranks that it reaches.
  void begin(std::span<const Swap> swaps);

  /// Moves what it can without waiting, and returns how many bytes that was.
  size_t advance();

  bool are_done() const;
  bool can_advance() const;
  std::span<const int> awaited_peers() const;

  /// Sleeps for `milliseconds` at most, and returns whether it can advance.
  bool sleep(int milliseconds) const;

 private:
  struct Bell;
  struct Ring;

  struct Flow {
    int peer;  ///< Its position among the ranks.
    Source out;
    Sink in;

    bool has_sent_length = false;
    std::optional<size_t> bytes_to_come = {};  ///< Unknown until the message begins.

    bool is_receiving() const { return bytes_to_come != size_t{0}; }
  };

  size_t send_some(Flow& flow) const;
  size_t receive_some(Flow& flow) const;

  int position_of(int rank) const;
  Bell& bell(int position) const;
  Ring& ring(int from, int to) const;

  std::unique_ptr<Segment> segment_;
  std::vector<int> ranks_;
  mutable std::vector<int> awaited_ = ranks_;  ///< With room for all, so that a slow step allocates nothing.
  int self_;
  size_t capacity_;
  std::vector<Flow> flows_;
};

}  // namespace tandem::detail
