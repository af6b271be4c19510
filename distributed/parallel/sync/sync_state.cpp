#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/replicas.h>
#include <tandem/distributed/parallel/sync/sync_state.h>

namespace tandem::detail {

SyncState::SyncState(const dist::Group& team, const NamedTensors& parameters,
                     const dist::GradientSyncOptions& options)
    : device_(team.device()), options_(options), step_(device_, /*has_teammates=*/team.size() > 1) {
  if (options.bucket_bytes <= 0) {
    fail("GradientSync: bucket_bytes is ", options.bucket_bytes, ", but must be positive");
  }
  if (!is_floating(options.reduce_dtype)) {
    fail("GradientSync: reduce_dtype is ", options.reduce_dtype, ", but must be float32 or bfloat16");
  }

  reducers_.emplace_back("GradientSync", team, parameters, options);
  adopt("GradientSync", reducers_.front().parameters());
}

SyncState::~SyncState() {
  for (Leaf* leaf : leaves_) {
    if (leaf->placement().slice()) leaf->zero_grad();
    leaf->place(nullptr);
  }
}

void SyncState::adopt(const char* call, const NamedTensors& parameters) {
  const auto is_ours = [&](const Leaf* leaf) { return std::ranges::find(leaves_, leaf) != leaves_.end(); };

  for (const auto& [name, tensor] : parameters) {
    const Leaf* leaf = leaf_of(tensor);
    if (leaf == nullptr || leaf->is_local() || is_ours(leaf)) continue;

    fail(call, ": '", name, "' belongs to another GradientSync; a process that trains several models on one ",
         "parameter gives them all to one");
  }

  for (const NamedTensor& parameter : parameters) {
    Leaf* leaf = leaf_of(parameter.tensor);
    if (is_ours(leaf)) continue;

    parameters_.push_back({parameter, parameter.tensor.impl().grad_slot});
    if (leaf == nullptr) continue;

    leaf->place(std::make_unique<Replicated>(*this));
    leaves_.push_back(leaf);
  }
}

void SyncState::share(const dist::Group& group, const NamedTensors& parameters) {
  const char* call = "GradientSync::share";
  if (has_begun_) fail(call, ": call it before the first step");

  for (const auto& [name, tensor] : parameters) {
    for (size_t index = 1; index < reducers_.size(); ++index) {
      if (reducers_[index].holds(tensor)) fail(call, ": '", name, "' is shared already");
    }
  }

  Reducer shared(call, group, parameters, options_);
  if (group.device() != device_) {
    fail(call, ": the group is on ", group.device(), ", but the team is on ", device_);
  }
  if (!shared.spans(team())) {
    fail(call, ": the group '", group.name(), "' lacks some ranks of the team '", team().group().name(), "'");
  }

  adopt(call, shared.parameters());
  for (const NamedTensor& parameter : shared.parameters()) {
    team().remove(parameter.tensor);
  }
  reducers_.push_back(std::move(shared));
}

void SyncState::check_unchanged(const char* call) const {
  for (const auto& [named, leaf] : parameters_) {
    if (named.tensor.impl().grad_slot != leaf) {
      fail(call, ": '", named.name, "' was frozen or unfrozen; make a new GradientSync after that");
    }
    if (named.tensor.device() != device_) {
      fail(call, ": '", named.name, "' moved to ", named.tensor.device(), ", but the team is on ", device_);
    }
  }
}

/// The one whose group holds all ranks that this one has a parameter in common with.
const Reducer& SyncState::widest_reducer(const char* call) const {
  const Reducer& widest = *std::max_element(reducers_.begin(), reducers_.end(), [](auto& a, auto& b) {
    return a.group().size() < b.group().size();
  });

  for (const Reducer& reducer : reducers_) {
    if (widest.spans(reducer)) continue;
    fail(call, ": neither of the groups '", widest.group().name(), "' and '", reducer.group().name(),
         "' holds the other; call share(world, {}) on all ranks to span them all");
  }
  return widest;
}

void SyncState::check_replicas() const {
  std::string lines;
  for (const Reducer& reducer : reducers_) {
    lines += value_mismatches(reducer.group(), reducer.parameters());
  }

  if (!lines.empty()) fail("GradientSync::check_replicas: the replicas have drifted apart:", lines);
}

}  // namespace tandem::detail
