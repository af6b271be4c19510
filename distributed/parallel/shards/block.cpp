#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/alignment.h>
#include <tandem/core/internal/elementwise.h>
#include <tandem/core/internal/exact_sizes.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/parallel/shards/block.h>
#include <tandem/distributed/parallel/shards/block_service.h>

namespace tandem::detail {
namespace {

/// So that a parameter is aligned in the bfloat16 copy too.
int64_t aligned_elements(int64_t elements) {
  return aligned_bytes(elements * size_of(DType::bfloat16)) / size_of(DType::bfloat16);
}

Tensor lasting_zeros(int64_t elements, Device device) {
  const ExactSizes exact;
  return zeros({elements}, {.device = device});
}

}  // namespace

Tensor Block::shard(const dist::Group& group, std::span<const Tensor> parameters, bool stays) {
  int64_t elements = 0;
  for (const Tensor& parameter : parameters) {
    elements += aligned_elements(parameter.numel());
  }

  BlockService& service = BlockService::of(group);
  const int64_t part = aligned_elements((elements + group.size() - 1) / group.size());
  Tensor all = tensor_over(std::make_unique<Block>(service, part, stays));

  Block& block = of(all);
  block.storage_ = all.impl().storage.get();
  block.number_ = service.add(all);

  int64_t offset = 0;
  for (const Tensor& parameter : parameters) {
    const Tensor place = strided_view(all, parameter.shape(), contiguous_strides(parameter.shape()), offset);
    const auto [values, first] = *own_run(place);

    values.copy_(parameter.detach().reshape({-1}).slice(0, first, first + values.numel()));
    replace_data(parameter, place);
    offset += aligned_elements(parameter.numel());
  }

  service.rest();
  return all;
}

Block::Block(BlockService& service, int64_t part, bool stays)
    : ShardedStorage(part * service.group().size(), lasting_zeros(part, service.group().device()),
                     part * service.group().rank()),
      service_(service),
      stays_(stays) {}

const Tensor& Block::whole(DType dtype) {
  // A kernel on the CPU may ask from several threads.
  const std::lock_guard lock(service_.mutex);
  service_.use(*this, dtype);

  Copy& wanted = copy(dtype);
  GroupImpl::wait(std::exchange(wanted.arrival, {}));
  return wanted.values;
}

void Block::end_op() {
  service_.end_op(*this);
}

bool Block::rest_if_all_load() {
  return service_.rest_if_all_load(*this);
}

void Block::start_gathering(DType dtype, bool keeps) {
  const Tensor values = empty({elements()}, {.dtype = dtype, .device = own().device()});
  const Handle arrival = service_.group().start_all_gather(values, own().to(dtype));

  if (keeps) {
    copy(dtype) = {values, arrival};
  } else {
    GroupImpl::wait(arrival);
  }
}

void Block::drop(DType dtype) {
  copy(dtype) = {};
}

uint64_t Block::edits() const {
  return has(DType::float32) ? storage_->version() - version_kept_ : 0;
}

void Block::keep_unnoticed_writes() {
  if (!has(DType::float32) || !storage_->rounded.is_exposed.exchange(false)) return;

  own().copy_(own_part_of(copy(DType::float32).values));
  drop(DType::bfloat16);
}

void Block::write_back(int writer) {
  // An op may be pointing into the copy, so that stays where it is.
  Copy& exact = copy(DType::float32);
  const Tensor values = has(DType::float32) ? exact.values : empty({elements()}, own().options());

  service_.group().broadcast(values, writer);
  own().copy_(own_part_of(values));

  drop(DType::bfloat16);
  storage_->rounded.is_exposed = false;
  places_written = 0;
  version_kept_ = storage_->version();
}

void Block::mark_updated() {
  storage_->mark_updated();
  version_kept_ = storage_->version();
  copies_[0] = copies_[1] = {};
}

void Block::start_reducing(Tensor gradients, size_t loss) {
  if (!gradients.defined())
    gradients = zeros({elements()}, {.dtype = reduce_dtype, .device = own().device()});

  reducing_ = {gradients, service_.group().start_reduce_scatter(gradients)};
  reducing_loss_ = loss;
}

void Block::finish_reducing() {
  const auto [gradients, arrival] = std::exchange(reducing_, {});
  GroupImpl::wait(arrival);

  Sum& total = sum_of(reducing_loss_);
  if (std::exchange(total.is_begun, true)) {
    compute_into(total.values, MapOp::add, total.values, own_part_of(gradients).to(DType::float32));
  } else {
    total.values.copy_(own_part_of(gradients));
  }
}

Block::Sum& Block::sum_of(size_t loss) {
  while (sums_.size() <= loss) {
    sums_.push_back({lasting_zeros(own().numel(), own().device())});
  }
  return sums_[loss];
}

const Tensor& Block::sum(size_t loss) {
  Sum& total = sum_of(loss);
  if (!std::exchange(total.is_begun, true)) total.values.fill_(0);
  return total.values;
}

void Block::rescale(size_t loss, const Tensor& factor) {
  if (loss >= losses() || !sums_[loss].is_begun) return;

  const Gradient values = {sums_[loss].values};
  backend(factor).optimizer.scale({&values, 1}, factor);
  if (loss == 0) return;

  compute_into(sum(0), MapOp::add, sum(0), values.values);
  sums_[loss].is_begun = false;
}

void Block::close_sums() {
  for (Sum& total : sums_) {
    total.is_begun = false;
  }
}

void unshard(const Tensor& parameter) {
  if (!sharded_storage(parameter)) return;

  const Tensor values = parameter.detach().clone();
  Block::of(parameter).service().rest();
  replace_data(parameter, values);
}

bool can_be_sharded(const Tensor& parameter) {
  const Leaf* leaf = leaf_of(parameter);
  return parameter.dtype() == DType::float32 && parameter.numel() > 0 && !table_tag(parameter) &&
         !(leaf && leaf->expects_rows());
}

}  // namespace tandem::detail
