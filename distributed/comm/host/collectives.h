#pragma once

#include <tandem/distributed/comm/host/mesh.h>

namespace tandem::detail {

/// The collectives on host memory, for one thread at a time.
///
/// Each opens with one message between every two ranks, which holds the Call. A small payload rides in it,
/// and then that is all. Reductions go in rank order, so the bits depend neither on the rank nor on the size.
class HostCollectives {
 public:
  static constexpr size_t max_parts = 4;

  explicit HostCollectives(Mesh& mesh);

  void run(const Work& work);

  /// Only the opening: throws unless all ranks are about to make the same call.
  void agree(const Call& call, const Team& team);

  /// See GroupImpl.
  PooledVector<Tensor> all_gather_ragged(const char* name, const Team& team, std::span<const Tensor> parts);

 private:
  struct Mailbox;

  /// An exchange's parcels for one peer, and from it.
  struct Route {
    std::vector<Source::Run> opening;
    std::vector<Source::Run> out;
    std::vector<Sink::Run> in;
  };

  void all_reduce(const Work& work);
  void all_reduce_block(const Work& work, std::byte* block, size_t count);
  void reduce_scatter(const Work& work);
  void all_gather(const Work& work);
  void spread(const Work& work);

  void exchange(const Work& work);
  void sort_into_routes(const Work& work);
  uint64_t balance_of(const Team& team) const;
  [[noreturn]] void refuse_sizes(const Work& work);

  void open(const Call& call, const Team& team, std::span<const std::byte> payload);
  void compare_openings(const Call& call, const Team& team);
  [[noreturn]] void refuse(const Call& call, const Team& team);

  /// Each rank reduces `slice(its position in the team)` of all ranks into `result`. A slice fits a mailbox.
  template <class Slice>
  void reduce_slices(const Work& work, const Slice& slice, std::byte* result);

  /// Exchanges `swap_with(rank, position in team)` with each of the call's other ranks.
  template <class SwapWith>
  void swap(const Call& call, const Team& team, const SwapWith& swap_with);

  /// The last message from `rank`. This rank's own is where its next one is put together.
  Mailbox& mailbox(int rank);

  Mesh& mesh_;
  Tensor mailboxes_;
  std::vector<Route> routes_;  ///< By position in the team.
  std::vector<Swap> swaps_;
  std::vector<const std::byte*> sources_;
};

}  // namespace tandem::detail
