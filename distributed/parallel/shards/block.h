#pragma once

#include <span>

#include <tandem/core/internal/sharded_storage.h>
#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {

class BlockService;
class Storage;

/// Fully sharded parameters that travel together. Each rank keeps one equal part of their values, and gets
/// the sum of that part of their gradients:
///
///   | parameter 0 | parameter 1 |        parameter 2        |
///   |     rank 0      |      rank 1      |      rank 2      |
///
/// All ranks make the calls that communicate, when the BlockService says so.
class Block final : public ShardedStorage {
 public:
  /// Collective. Moves `parameters`, which are float32, alike on all ranks and maybe sharded already, into a
  /// new block on the group's device, and returns all of it. One that `stays` is not freed between ops.
  static Tensor shard(const dist::Group& group, std::span<const Tensor> parameters, bool stays = false);

  static Block& of(const Tensor& parameter) { return static_cast<Block&>(*sharded_storage(parameter)); }

  Block(BlockService& service, int64_t part, bool stays);

  const Tensor& whole(DType dtype) override;
  void end_op() override;
  bool rest_if_all_load() override;
  void mark_updated() override;

  BlockService& service() const { return service_; }
  int64_t number() const { return number_; }
  bool stays() const { return stays_; }

  // The gathered copies, one for each dtype.

  bool has(DType dtype) const { return copies_[dtype != DType::float32].values.defined(); }
  void start_gathering(DType dtype, bool keeps);
  void drop(DType dtype);

  /// This rank's writes to its gathered copy.
  uint64_t edits() const;

  /// A program may have written through an address, unnoticed. All ranks do so alike, so each keeps its part.
  void keep_unnoticed_writes();

  /// Gives each rank its part of the copy that `writer` has.
  void write_back(int writer);

  // The gradients.

  /// Adds this rank's part of the sum of all ranks' `gradients`, which may be undefined for zeros, to the sum
  /// of that loss.
  void start_reducing(Tensor gradients, size_t loss);
  void finish_reducing();

  /// The sum so far of a loss's gradients, laid out as `own` is.
  const Tensor& sum(size_t loss);
  size_t losses() const { return sums_.size(); }

  /// Multiplies a loss's sum by `factor`, and moves it into the first loss's.
  void rescale(size_t loss, const Tensor& factor);

  /// The sums start afresh with the next gradients, in the same memory.
  void close_sums();

  DType reduce_dtype = DType::float32;

 private:
  struct Copy {
    Tensor values;
    Handle arrival;
  };

  struct Sum {
    Tensor values;
    bool is_begun = false;
  };

  Copy& copy(DType dtype) { return copies_[dtype != DType::float32]; }
  Tensor own_part_of(const Tensor& all) const { return all.slice(0, first(), first() + own().numel()); }
  Sum& sum_of(size_t loss);

  BlockService& service_;
  int64_t number_ = 0;
  bool stays_;

  Storage* storage_ = nullptr;  ///< It owns this block.
  uint64_t version_kept_ = 0;   ///< The storage's, when the ranks' parts last had all its writes.
  Copy copies_[2];

  std::vector<Sum> sums_;
  Copy reducing_;
  size_t reducing_loss_ = 0;
};

/// Gives a sharded parameter ordinary memory again. All its ranks do so together.
void unshard(const Tensor& parameter);

/// Whether a block can take it. Tables that travel as rows stay as they are.
bool can_be_sharded(const Tensor& parameter);

}  // namespace tandem::detail
