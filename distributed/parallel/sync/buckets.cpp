#include <algorithm>
#include <functional>
#include <numeric>

#include <tandem/core/factories.h>
#include <tandem/core/internal/alignment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/buckets.h>
#include <tandem/distributed/parallel/sync/placements.h>

namespace tandem::detail {
namespace {

constexpr int64_t float_bytes = sizeof(float);

int64_t padded_elements(const Shape& shape) {
  const int64_t bytes = std::accumulate(shape.begin(), shape.end(), float_bytes, std::multiplies());
  return aligned_bytes(bytes) / float_bytes;
}

}  // namespace

Buckets::Buckets(dist::Group group, const NamedTensors& parameters, const dist::GradientSyncOptions& options)
    : group_(std::move(group)), is_sharded_(options.shard_optimizer) {
  const int64_t elements = lay_out(parameters, options.bucket_bytes);
  const int64_t with_tail = elements + 1 + static_cast<int64_t>(slots_.size());
  const Tensor buffer = zeros({with_tail}, {.device = group_.device()});

  gradients_ = buffer.slice(0, 0, elements);
  tail_ = buffer.slice(0, elements, with_tail);
  total_weight_ = tail_[0];

  int64_t flag = 1;
  for (Slot& slot : slots_) {
    slot.leaf->keep_gradient_in(
        reinterpret(buffer, DType::float32, slot.leaf->shape(), slot.offset * float_bytes));
    slot.used = tail_[flag++];
  }

  if (options.reduce_dtype != DType::float32) rounded_gradients_ = gradients_.to(options.reduce_dtype);

  for (Bucket& bucket : buckets_) {
    const int64_t start = slots_[bucket.first_slot].offset;
    const int64_t stop = bucket.end_slot < slots_.size() ? slots_[bucket.end_slot].offset : elements;

    bucket.values = buffer.slice(0, start, stop);
    bucket.sent = rounded_gradients_.defined() ? rounded_gradients_.slice(0, start, stop) : bucket.values;
  }

  // Every rank needs the counts, and exactly.
  if (buckets_.empty() || rounded_gradients_.defined() || is_sharded_) {
    buckets_.push_back({.values = tail_, .sent = tail_});
  } else {
    Bucket& last = buckets_.back();
    last.sent = last.values = buffer.slice(0, slots_[last.first_slot].offset, with_tail);
  }
}

/// Fills in the slots and the buckets' bounds, and returns the elements that the gradients take.
int64_t Buckets::lay_out(const NamedTensors& parameters, int64_t bucket_bytes) {
  // The ranks' parts of a bucket are equal, and aligned too.
  const int64_t unit = (is_sharded_ ? group_.size() : 1) * slice_alignment / float_bytes;
  const auto bucket_end = [&](int64_t offset) { return (offset + unit - 1) / unit * unit; };

  // NCCL starts a thread for each eager call. So only the first buckets are small, to get it going early.
  const size_t doublings = group_.size() > 1 && group_.impl().can_capture() ? 3 : 0;
  const auto fills_last_bucket = [&](int64_t elements) {
    return (elements * float_bytes >> std::min(buckets_.size() - 1, doublings)) >= bucket_bytes;
  };

  int64_t offset = 0;
  int64_t bucket_start = 0;

  for (size_t remaining = parameters.size(); remaining > 0; --remaining) {
    const Tensor& parameter = parameters[remaining - 1].tensor;
    Leaf* leaf = leaf_of(parameter);

    if (buckets_.empty() || fills_last_bucket(offset - bucket_start)) {
      buckets_.push_back({.first_slot = slots_.size()});
      bucket_start = offset = bucket_end(offset);
    }

    slot_of_[leaf] = slots_.size();
    slots_.push_back({.parameter = parameter, .leaf = leaf, .bucket = buckets_.size() - 1, .offset = offset});
    buckets_.back().end_slot = slots_.size();
    offset += padded_elements(leaf->shape());
  }
  return bucket_end(offset);
}

void Buckets::reset() {
  started_ = 0;
  hold_ = buckets_.size() - 1;

  for (Slot& slot : slots_) {
    slot.is_complete = false;
  }
  for (Bucket& bucket : buckets_) {
    bucket.incomplete = bucket.end_slot - bucket.first_slot;
  }
}

void Buckets::mark_complete(const Leaf& leaf, bool may_start) {
  const auto found = slot_of_.find(&leaf);
  if (found == slot_of_.end()) return;

  Slot& slot = slots_[found->second];
  if (slot.is_complete) {
    fail("GradientSync: the parameter of shape ", leaf.shape(),
         " got gradients from two backward passes, one inside the other, and may be reduced already");
  }

  slot.is_complete = true;
  --buckets_[slot.bucket].incomplete;
  if (may_start) start_complete();
}

void Buckets::hold_from(int64_t first) {
  hold_ = std::min<size_t>(first, buckets_.size() - 1);
  start_complete();
}

void Buckets::start_complete() {
  while (started_ < hold_ && buckets_[started_].incomplete == 0) {
    start_next();
  }
}

void Buckets::start_those_before_hold() {
  while (started_ < hold_) {
    start_next();
  }
}

void Buckets::finish(const Tensor& weight) {
  tail_.copy_(weight);
  for (const Slot& slot : slots_) {
    const Tensor& flag = used_flag(*slot.leaf);

    if (!(slot.bucket < started_ ? slot.had_gradient : slot.leaf->has_gradient())) {
      slot.used.fill_(0);
    } else if (flag.defined() && !flag.is_same(weight)) {
      slot.used.copy_(flag);
    }
  }

  start_those_before_hold();
  prepare(buckets_.back());
  group_.impl().all_reduce(buckets_.back().sent);
  if (rounded_gradients_.defined()) gradients_.copy_(rounded_gradients_);

  for (const Slot& slot : slots_) {
    used_flag(*slot.leaf) = slot.used;
  }

  // No sooner, since backward checks that the weights are those that forward saw.
  if (is_sharded_ && optimizer_shards_.empty()) shard_optimizer();
}

void Buckets::shard_optimizer() {
  for (const Bucket& bucket : std::span(buckets_).first(buckets_.size() - 1)) {
    OptimizerShards& sharded = optimizer_shards_.emplace_back(group_, bucket.values.numel());

    for (size_t index = bucket.first_slot; index < bucket.end_slot; ++index) {
      sharded.add(slots_[index].parameter, slots_[index].offset - slots_[bucket.first_slot].offset);
    }
  }
}

void Buckets::start_gathering_parameters() {
  for (OptimizerShards& sharded : optimizer_shards_) {
    sharded.start_gather();
  }
}

void Buckets::prepare(const Bucket& bucket) {
  for (size_t index = bucket.first_slot; index < bucket.end_slot; ++index) {
    Leaf& leaf = *slots_[index].leaf;

    // Making the rows dense would silently change what a lazy optimizer does.
    if (leaf.has_rows()) {
      fail("GradientSync: the parameter of shape ", leaf.shape(), " has a row-sparse gradient, but had none ",
           "in the first step; make it the weight of an nn::Embedding with .sparse = true");
    }
    slots_[index].had_gradient = leaf.has_gradient();
    leaf.make_dense();
  }

  if (!bucket.sent.is_same(bucket.values)) bucket.sent.copy_(bucket.values);
}

void Buckets::start_next() {
  const Bucket& bucket = buckets_[started_++];

  prepare(bucket);
  is_sharded_ ? group_.impl().start_reduce_scatter(bucket.sent) : group_.impl().start_all_reduce(bucket.sent);
}

}  // namespace tandem::detail
