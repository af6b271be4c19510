#include <algorithm>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/parallel/shards/block_service.h>
#include <tandem/distributed/parallel/shards/sharded_gradients.h>
#include <tandem/distributed/parallel/sync/placements.h>

namespace tandem::detail {
namespace {

/// Biases and gains. Ops use them as float32 beside a matrix in any precision, so they travel apart, once.
bool is_small_vector(const Tensor& parameter) {
  return parameter.dim() < 2 && parameter.numel() <= 1 << 16;
}

/// Neighbours, up to `bucket_bytes`. A few blocks are whole at any time, which must be little of a small
/// model too.
std::vector<std::vector<Tensor>> blocks_of(const std::vector<Tensor>& matrices, int64_t bucket_bytes) {
  constexpr int64_t fewest_blocks = 64;

  int64_t all_bytes = 0;
  for (const Tensor& matrix : matrices) {
    all_bytes += matrix.nbytes();
  }
  const int64_t most_bytes = std::min(bucket_bytes, all_bytes / fewest_blocks);

  std::vector<std::vector<Tensor>> blocks;
  int64_t room = 0;

  for (const Tensor& matrix : matrices) {
    if (matrix.nbytes() > room) {
      blocks.emplace_back();
      room = most_bytes;
    }
    blocks.back().push_back(matrix);
    room -= matrix.nbytes();
  }
  return blocks;
}

}  // namespace

ShardedGradients::ShardedGradients(dist::Group team, const NamedTensors& parameters,
                                   const dist::GradientSyncOptions& options)
    : team_(std::move(team)) {
  // Frozen ones go apart, so that their blocks need no gradients.
  for (const bool is_trained : {true, false}) {
    std::vector<Tensor> vectors, matrices;

    for (const auto& [name, tensor] : parameters) {
      if (!can_be_sharded(tensor) || tensor.requires_grad() != is_trained) continue;

      if (!leaf_of(tensor)) tensor.requires_grad_().requires_grad_(false);
      (is_small_vector(tensor) ? vectors : matrices).push_back(tensor);
    }
    if (!vectors.empty()) add_bucket(vectors, /*stays=*/true, options.reduce_dtype);

    for (const std::vector<Tensor>& block : blocks_of(matrices, options.bucket_bytes)) {
      add_bucket(block, /*stays=*/false, options.reduce_dtype);
    }
  }

  used_ = zeros({std::ssize(places_)}, {.device = team_.device()});
  int64_t flag = 0;
  for (Bucket& bucket : buckets_) {
    for (Member& member : bucket.members) {
      member.total_used = used_[flag++];
    }
  }
}

void ShardedGradients::add_bucket(const std::vector<Tensor>& parameters, bool stays, DType reduce_dtype) {
  Bucket& bucket = buckets_.emplace_back(Bucket{Block::shard(team_, parameters, stays), {}});
  bucket.block().reduce_dtype = reduce_dtype;

  for (const Tensor& parameter : parameters) {
    bucket.members.push_back({parameter, leaf_of(parameter), bucket.block().offset_of(parameter)});
  }
  for (Member& member : bucket.members) {
    places_[member.leaf] = {&bucket, &member};
  }
}

Tensor ShardedGradients::Bucket::place_of(const Member& member) {
  if (!gradients.defined()) gradients = empty(all.shape(), all.options());
  return strided_view(gradients, member.parameter.shape(), member.parameter.strides(), member.offset);
}

Tensor ShardedGradients::Bucket::slice_of(const Member& member, const Tensor& sum) const {
  const auto [values, first] = *own_run(member.parameter);
  return strided_view(sum, values.shape(), {1}, member.offset + first - block().first());
}

bool ShardedGradients::holds(const Tensor& parameter) const {
  const auto place = places_.find(leaf_of(parameter));
  return place != places_.end() && shares_storage(parameter, place->second.first->all);
}

Tensor ShardedGradients::memory_for(const Leaf& leaf) {
  const auto [bucket, member] = places_.at(&leaf);
  return bucket->place_of(*member);
}

bool ShardedGradients::has_sent(const Leaf& leaf) const {
  const auto place = places_.find(&leaf);
  return place != places_.end() && place->second.second->was_sent;
}

void ShardedGradients::on_gradient_ready(const Leaf& leaf, size_t loss, const Tensor& has_samples) {
  Bucket& bucket = *places_.at(&leaf).first;

  if (leaf.has_rows()) {
    fail("GradientSync: the sharded parameter ", leaf.shape(), " has a row-sparse gradient; ",
         "make it the weight of an nn::Embedding with .sparse = true, or a ShardedTable");
  }

  const auto is_awaited = [](const Member& member) {
    return member.leaf->waiting_for > 0 && !member.leaf->is_frozen;
  };
  if (std::ranges::none_of(bucket.members, is_awaited)) send(bucket, loss, has_samples);
}

void ShardedGradients::send(Bucket& bucket, size_t loss, const Tensor& has_samples) {
  int64_t written = 0;
  const auto clear_up_to = [&](int64_t end) {
    if (written < end) bucket.gradients.slice(0, written, end).fill_(0);
  };

  for (Member& member : bucket.members) {
    const Tensor gradient = member.leaf->is_local() ? Tensor() : member.leaf->take_dense();
    if (!gradient.defined()) continue;

    const Tensor place = bucket.place_of(member);
    if (!shares_storage(gradient, place)) place.copy_(gradient);

    clear_up_to(member.offset);
    written = member.offset + place.numel();

    if (!std::exchange(member.was_sent, true) || !has_samples.defined()) {
      member.used = has_samples;
    } else if (member.used.defined()) {
      member.used = member.used + has_samples;
    }
  }
  if (written == 0) return;

  clear_up_to(bucket.all.numel());
  Block& block = bucket.block();
  block.service().reduce(block, std::exchange(bucket.gradients, {}).to(block.reduce_dtype), loss);
}

void ShardedGradients::forget(const Leaf& leaf) {
  // A pass that was not the GradientSync's has left whole gradients.
  const auto [bucket, member] = places_.at(&leaf);
  member->leaf->take_dense();
  bucket->gradients = {};
  if (!is_in_step_) return;

  member->was_sent = false;
  bucket->block().service().meet_to_discard();
  for (size_t loss = 0; loss < bucket->block().losses(); ++loss) {
    bucket->slice_of(*member, bucket->block().sum(loss)).fill_(0);
  }
}

void ShardedGradients::rescale(size_t loss, const Tensor& factor) {
  BlockService::of(team_).meet();

  for (const Bucket& bucket : buckets_) {
    bucket.block().rescale(loss, factor);
  }
}

void ShardedGradients::finish(const SyncState& sync) {
  BlockService::of(team_).rest();
  used_.fill_(1);

  for (Bucket& bucket : buckets_) {
    for (Member& member : bucket.members) {
      if (!belongs_to(*member.leaf, sync) || !holds(member.parameter)) continue;

      if (!std::exchange(member.was_sent, false)) {
        member.total_used.fill_(0);
      } else if (member.used.defined()) {
        member.total_used.copy_(std::exchange(member.used, {}));
      }

      member.leaf->hold_slice(bucket.slice_of(member, bucket.block().sum(0)));
      used_flag(*member.leaf) = member.total_used;
    }
    bucket.block().close_sums();
  }

  team_.impl().all_reduce(used_);
  is_in_step_ = is_in_update_ = false;
}

/// Another rank may still be reading the values from before.
void ShardedGradients::begin_update() {
  if (!std::exchange(is_in_update_, true)) BlockService::of(team_).rest();
}

}  // namespace tandem::detail
