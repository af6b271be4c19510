#include <algorithm>
#include <functional>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/reducer.h>
#include <tandem/distributed/parallel/sync/replicas.h>

namespace tandem::detail {

void check_parameter(const char* call, const dist::Group& group, const NamedTensor& parameter) {
  const Tensor& tensor = parameter.tensor;

  if (tensor.device() != group.device()) {
    fail(call, ": '", parameter.name, "' is on ", tensor.device(), ", but the group '", group.name(),
         "' is on ", group.device(), "; call model.to(group.device()) first");
  }
  if (!tensor.requires_grad()) return;

  if (leaf_of(tensor) == nullptr)
    fail(call, ": '", parameter.name, "' is the result of an op, not a parameter");
  if (tensor.dtype() != DType::float32) {
    fail(call, ": '", parameter.name, "' is ", tensor.dtype(), ", but trained parameters are float32");
  }
}

namespace {

bool is_trained_by(const SyncState& sync, const NamedTensor& parameter) {
  const Leaf* leaf = leaf_of(parameter.tensor);
  return leaf != nullptr && belongs_to(*leaf, sync);
}

}  // namespace

Reducer::Reducer(const char* call, dist::Group group, const NamedTensors& parameters,
                 const dist::GradientSyncOptions& options)
    : group_(std::move(group)), options_(options) {
  for (const NamedTensor& parameter : parameters) {
    if (!parameter.tensor.defined()) fail(call, ": '", parameter.name, "' is an undefined tensor");
    if (!owned_rows(parameter.tensor) && held_.insert(&parameter.tensor.impl()).second)
      parameters_.push_back(parameter);
  }

  if (const std::string lines = layout_mismatches(call, group_, parameters_, options_); !lines.empty()) {
    fail(call, ": the ranks of '", group_.name(), "' hold different parameters:", lines);
  }

  for (const NamedTensor& parameter : parameters_) {
    check_parameter(call, group_, parameter);
    if (!sharded_storage(parameter.tensor)) group_.broadcast(parameter.tensor.detach());
  }
  unplanned_ = parameters_;
}

void Reducer::leave_to(const Reducer& other) {
  for (const TensorImpl* parameter : other.held_) {
    held_.erase(parameter);
  }
  for (NamedTensors* list : {&parameters_, &unplanned_}) {
    std::erase_if(*list, [&](const NamedTensor& parameter) { return other.holds(parameter.tensor); });
  }
}

bool spans(const dist::Group& group, const dist::Group& other) {
  const std::vector<int>& ours = group.impl().team().ranks;
  const std::vector<int>& theirs = other.impl().team().ranks;

  // A group that was made for this process alone does not know its rank in the world.
  return theirs.size() == 1 || std::includes(ours.begin(), ours.end(), theirs.begin(), theirs.end());
}

bool Reducer::has_unplanned(const SyncState& sync) const {
  return !has_planned_ || std::ranges::any_of(unplanned_, [&](const NamedTensor& parameter) {
    return is_trained_by(sync, parameter);
  });
}

Reducer::Planned Reducer::plan(const SyncState& sync) {
  enum Kind : uint8_t { trained = 1, frozen = 2, has_rows = 4 };

  PooledVector<uint8_t> kinds;
  std::string call = std::exchange(has_planned_, true) ? "" : "GradientSync::backward";

  for (const NamedTensor& parameter : unplanned_) {
    const bool is_trained = is_trained_by(sync, parameter);
    kinds.push_back(!is_trained                                 ? frozen
                    : leaf_of(parameter.tensor)->expects_rows() ? trained | has_rows
                                                                : trained);

    // The name reaches ranks that have unfrozen nothing, as that of a call which they did not make.
    if (is_trained && call.empty()) call = text("unfreezing '", parameter.name, "'");
  }
  if (!kinds.empty()) group_.impl().combine_numbers(call.c_str(), kinds, std::bit_or());

  Planned planned;
  NamedTensors still_frozen;

  for (auto kind = kinds.begin(); const NamedTensor& parameter : unplanned_) {
    if ((*kind & trained) != 0 && (*kind & frozen) != 0) {
      fail("GradientSync: '", parameter.name, "' was unfrozen on only some ranks of '", group_.name(), "'");
    }
    (*kind == frozen ? still_frozen : *kind == trained ? planned.dense : planned.tables).push_back(parameter);
    ++kind;
  }

  unplanned_ = std::move(still_frozen);
  return group_.size() > 1 ? planned : Planned();
}

void Reducer::make_buckets(NamedTensors dense, bool sums_weights) {
  if (group_.size() == 1) return;
  if (options_.shard_optimizer) sharded_.insert(sharded_.end(), dense.begin(), dense.end());

  std::erase_if(dense, [](const NamedTensor& parameter) { return sharded_storage(parameter.tensor); });
  if (!dense.empty() || (sums_weights && buckets_.empty())) buckets_.emplace_back(group_, dense, options_);
}

}  // namespace tandem::detail
