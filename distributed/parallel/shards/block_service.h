#pragma once

#include <map>
#include <mutex>

#include <tandem/distributed/comm/service.h>
#include <tandem/distributed/parallel/shards/block.h>

namespace tandem::detail {

/// A gathered copy of a block, or by default none.
struct CopyName {
  int64_t block = -1;
  DType dtype = DType::float32;

  explicit operator bool() const { return block >= 0; }
  auto operator<=>(const CopyName&) const = default;
};

/// Decides, for the blocks of one set of ranks, what travels when and what is freed.
///
/// The ranks need not use the same blocks, or any: one may have no samples, or evaluate alone. So they go in
/// rounds. In each, the hosts tell each other what they wait for, and all do the most urgent of that. The
/// devices never wait for a round, and a captured step keeps only the collectives.
class BlockService final : public Service {
 public:
  /// Collective the first time.
  static BlockService& of(const dist::Group& group);

  explicit BlockService(dist::Group group) : group_(std::move(group)), requests_(group_.size()) {}

  GroupImpl& group() const { return group_.impl(); }
  const Team& team() const override { return group().team(); }

  /// Takes the tensor of all of a block, and returns the block's number.
  int64_t add(const Tensor& all);

  /// Sees to it that the block's copy is here or on its way, and starts to gather the one that followed it
  /// last time.
  void use(Block& block, DType dtype);

  /// Frees all but the copies that were used last.
  void end_op(const Block& block);

  /// Returns once the gradients are on their way. See `Block::start_reducing`.
  void reduce(Block& block, const Tensor& gradients, size_t loss);

  /// Afterwards all writes and gradients have reached the ranks' own parts.
  void meet() override;
  void keep_in_step() override { submit({Task::keep_in_step}); }
  void forget() override;
  void rest();

  bool rest_if_all_load(const Block& block);

  /// Afterwards no gradient is on its way. Throws unless all ranks come for this.
  void meet_to_discard();

  std::mutex mutex;

 private:
  /// Gathers come first, so that which gradients are summed together does not depend on what was in memory.
  enum class Task : int64_t { gather, write_back, reduce, discard, load, keep_in_step, meet };

  struct Request {
    Task task;
    CopyName copy = {};
    CopyName next = {};  ///< For a gather. Either may be absent.
    size_t loss = 0;
    uint64_t edits = 0;  ///< For a write-back: a hash of their number and places.
  };

  bool all_asked_for(Task task) const;
  void submit(const Request& mine, const Tensor& gradients = {});
  bool run_round(const Request& mine, const Tensor& gradients);
  void gather_all_wanted(const Request& mine);
  void write_back_edits(const Block* except = nullptr);
  void write_back(Block& block);
  void finish_reducing();

  Block& block(int64_t number) const;
  bool is_here(CopyName copy) const { return block(copy.block).has(copy.dtype); }

  dist::Group group_;
  std::vector<Request> requests_;
  bool is_in_round_ = false;

  /// Kept until the ranks have met, since one may need a block that another has done with.
  std::map<int64_t, Tensor> blocks_;
  int64_t blocks_added_ = 0;

  std::vector<CopyName> used_;  ///< The copies that are here, the last one used at the end.
  CopyName prefetched_;
  Block* reducing_ = nullptr;

  /// By the two that were used before it, since backward and recomputation go through blocks in other orders.
  std::map<std::pair<CopyName, CopyName>, CopyName> following_;
  std::pair<CopyName, CopyName> last_two_;
};

}  // namespace tandem::detail
