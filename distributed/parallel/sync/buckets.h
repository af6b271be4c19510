#pragma once

#include <unordered_map>
#include <vector>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/sync/optimizer_shards.h>

namespace tandem::detail {

/// Sums dense gradients over a group, in the memory that backward writes them to.
///
/// One buffer holds the gradients, last parameter first since backward tends to finish them in that order,
/// and then a tail that travels with the last bucket:
///
///   | gradient n-1 | gradient n-2 | ... | gradient 0 | weight, used 0, ..., used n-1 |
///   |           bucket 0          | ... |                 last bucket                |
///
/// Buckets go out in this order on every rank, whichever gradients each of them has. With
/// `shard_optimizer`, a rank gets the sum of only its part of each, and the tail is a bucket of its own.
class Buckets {
 public:
  Buckets(dist::Group group, const NamedTensors& parameters, const dist::GradientSyncOptions& options);

  bool holds(const Leaf& leaf) const { return slot_of_.contains(&leaf); }

  /// Forgets which gradients were complete.
  void reset();

  /// May start the buckets that now wait for nothing. Leaves that are not in a bucket are ignored.
  void mark_complete(const Leaf& leaf, bool may_start);

  /// Lets another call take its place in the order: no bucket from number `first` on starts before `finish`.
  void hold_from(int64_t first);
  void start_those_before_hold();
  bool is_held() const { return started_ == hold_; }
  int64_t started() const { return static_cast<int64_t>(started_); }

  /// Sums the rest, along with `weight`, a scalar that is 0 if this rank's gradients are to count as unused.
  /// Afterwards every leaf has a dense gradient and its `used` flag.
  void finish(const Tensor& weight);

  /// Starts to fetch the slices of the parameters that other ranks have updated.
  void start_gathering_parameters();

  /// All the gradients, and the sum of the weights.
  const Tensor& gradients() const { return gradients_; }
  const Tensor& total_weight() const { return total_weight_; }

 private:
  struct Slot {
    Tensor parameter;
    Leaf* leaf;
    size_t bucket;
    int64_t offset;
    Tensor used = {};
    bool is_complete = false;
    bool had_gradient = false;  ///< When its bucket started.
  };

  struct Bucket {
    size_t first_slot = 0;
    size_t end_slot = 0;
    size_t incomplete = 0;
    Tensor values = {};
    Tensor sent = {};  ///< `values` itself, or its rounded copy.
  };

  int64_t lay_out(const NamedTensors& parameters, int64_t bucket_bytes);
  void prepare(const Bucket& bucket);
  void start_complete();
  void start_next();
  void shard_optimizer();

  dist::Group group_;
  bool is_sharded_;
  std::vector<Slot> slots_;
  std::unordered_map<const Leaf*, size_t> slot_of_;
  std::vector<Bucket> buckets_;
  size_t started_ = 0;
  size_t hold_ = 0;  ///< At most the last bucket, which waits for `finish` to write the tail.
  std::vector<OptimizerShards> optimizer_shards_;

  Tensor gradients_;
  Tensor rounded_gradients_;  ///< Only with a reduce_dtype other than float32.
  Tensor tail_;
  Tensor total_weight_;
};

}  // namespace tandem::detail
