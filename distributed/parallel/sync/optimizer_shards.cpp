#include <algorithm>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/optimizer_shards.h>

namespace tandem::detail {

OptimizerShards::OptimizerShards(dist::Group group, int64_t elements)
    : group_(std::move(group)),
      values_(zeros({elements}, {.device = group_.device()})),
      own_values_(values_.reshape({group_.size(), elements / group_.size()})[group_.rank()]) {}

void OptimizerShards::add(const Tensor& parameter, int64_t offset) {
  const Tensor place = values_.slice(0, offset, offset + parameter.numel()).reshape(parameter.shape());
  place.copy_(parameter.detach());
  replace_data(parameter, place);

  const auto start_of = [&](int rank) {
    return std::clamp<int64_t>(rank * own_values_.numel() - offset, 0, parameter.numel());
  };
  const Slice slice = {.begin = start_of(group_.rank()), .end = start_of(group_.rank() + 1)};

  Leaf& leaf = *leaf_of(parameter);
  auto placement = std::make_unique<OptimizerSharded>(Replicated::of(leaf), group_, slice);
  placements_.push_back(placement.get());
  leaf.place(std::move(placement));
}

void OptimizerShards::start_gather() {
  bool is_updated = false;
  for (OptimizerSharded* placement : placements_) {
    is_updated |= placement->take_update();
  }

  if (is_updated) group_.impl().start_all_gather(values_, own_values_);
}

}  // namespace tandem::detail
