#include <algorithm>
#include <functional>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/reducer.h>
#include <tandem/distributed/parallel/sync/replicas.h>

namespace tandem::detail {
namespace {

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

}  // namespace

Reducer::Reducer(const char* call, dist::Group group, const NamedTensors& parameters,
                 const dist::GradientSyncOptions& options)
    : group_(std::move(group)), options_(options) {
  for (const NamedTensor& parameter : parameters) {
    if (!parameter.tensor.defined()) fail(call, ": '", parameter.name, "' is an undefined tensor");
    if (!holds(parameter.tensor) && !owned_rows(parameter.tensor)) parameters_.push_back(parameter);
  }

  if (const std::string lines = layout_mismatches(call, group_, parameters_, options_); !lines.empty()) {
    fail(call, ": the ranks of '", group_.name(), "' hold different parameters:", lines);
  }

  for (const NamedTensor& parameter : parameters_) {
    check_parameter(call, group_, parameter);
    group_.broadcast(parameter.tensor.detach());
  }
}

bool Reducer::holds(const Tensor& parameter) const {
  return std::any_of(parameters_.begin(), parameters_.end(),
                     [&](const NamedTensor& held) { return held.tensor.is_same(parameter); });
}

void Reducer::remove(const Tensor& parameter) {
  std::erase_if(parameters_, [&](const NamedTensor& held) { return held.tensor.is_same(parameter); });
}

bool spans(const dist::Group& group, const dist::Group& other) {
  const std::vector<int>& ours = group.impl().team().ranks;
  const std::vector<int>& theirs = other.impl().team().ranks;

  // A group that was made for this process alone does not know its rank in the world.
  return theirs.size() == 1 || std::includes(ours.begin(), ours.end(), theirs.begin(), theirs.end());
}

NamedTensors Reducer::find_tables() {
  if (group_.size() == 1) return {};

  NamedTensors trained;
  PooledVector<int32_t> expects_rows;
  for (const NamedTensor& parameter : parameters_) {
    const Leaf* leaf = leaf_of(parameter.tensor);
    if (leaf == nullptr) continue;

    trained.push_back(parameter);
    expects_rows.push_back(leaf->expects_rows());
  }

  if (!trained.empty()) group_.impl().combine_numbers("GradientSync::backward", expects_rows, std::bit_or());

  NamedTensors tables;
  for (size_t index = 0; index < trained.size(); ++index) {
    (expects_rows[index] != 0 ? tables : dense_).push_back(trained[index]);
  }
  return tables;
}

void Reducer::make_buckets(bool sums_weights) {
  if (group_.size() == 1) return;

  if (sums_weights || !dense_.empty()) buckets_.emplace(group_, dense_, options_);
  if (options_.shard_optimizer) sharded_ = dense_;
}

}  // namespace tandem::detail
