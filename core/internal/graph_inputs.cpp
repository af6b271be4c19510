#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/alignment.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/graph_inputs.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

/// Bytes from the start of `from` to the start of `to`.
int64_t distance(const Tensor& from, const Tensor& to) {
  return reinterpret_cast<intptr_t>(to.raw_data()) - reinterpret_cast<intptr_t>(from.raw_data());
}

bool is_one_block(const Tensor& tensor) {
  return tensor.defined() && tensor.numel() > 0 && tensor.is_contiguous();
}

/// Whether `next` can join a run that reaches from `first` to `last`.
bool continues_run(const Tensor& first, const Tensor& last, const Tensor& next) {
  if (!is_one_block(first) || !is_one_block(next) || !shares_storage(first, next)) return false;

  const int64_t gap = distance(last, next) - last.nbytes();
  return gap >= 0 && gap < slice_alignment && distance(first, next) % size_of(next.dtype()) == 0;
}

}  // namespace

GraphInputs::GraphInputs(std::span<const Tensor> inputs) : tensors_(inputs.size()) {
  for (size_t first = 0, end = 0; first < inputs.size(); first = end) {
    end = first + 1;
    if (!inputs[first].defined()) continue;

    while (end < inputs.size() && continues_run(inputs[first], inputs[end - 1], inputs[end])) {
      ++end;
    }

    const Tensor& last = inputs[end - 1];
    const int64_t size = distance(inputs[first], last) + last.nbytes();
    const Tensor bytes = empty({size}, {.dtype = DType::uint8, .device = last.device()});
    runs_.push_back({first, end, bytes});

    for (size_t index = first; index < end; ++index) {
      const Tensor& input = inputs[index];
      tensors_[index] = reinterpret(bytes, input.dtype(), input.shape(), distance(inputs[first], input));
    }
  }
}

bool GraphInputs::lies_like_ours(const Run& run, std::span<const Tensor> inputs) const {
  const Tensor& first = inputs[run.first];

  for (size_t index = run.first; index < run.end; ++index) {
    const Tensor& input = inputs[index];
    if (!is_one_block(input) || !shares_storage(first, input)) return false;
    if (distance(first, input) != distance(tensors_[run.first], tensors_[index])) return false;
  }
  return true;
}

bool GraphInputs::holds(const Tensor& tensor) const {
  return std::any_of(runs_.begin(), runs_.end(),
                     [&](const Run& run) { return shares_storage(run.bytes, tensor); });
}

bool GraphInputs::mirrors(const Tensor& host_ids) const {
  return std::ranges::any_of(runs_, [&](const Run& run) {
    const Tensor& mirror = run.bytes.impl().storage->mirror.bytes;
    return mirror.defined() && shares_storage(mirror, host_ids);
  });
}

void GraphInputs::load_mirrors(std::span<const Tensor> inputs) const {
  for (const Run& run : runs_) {
    PooledVector<Tensor> ours;
    PooledVector<Tensor> sources;

    for (size_t index = run.first; index < run.end; ++index) {
      if (!has_mirror(inputs[index])) continue;

      ours.push_back(tensors_[index]);
      sources.push_back(host_mirror(inputs[index]));
    }
    mirror_ids(ours, sources);
  }
}

void GraphInputs::load(std::span<const Tensor> inputs) const {
  for (const Run& run : runs_) {
    if (lies_like_ours(run, inputs)) {
      const Tensor bytes = reinterpret(inputs[run.first], DType::uint8, run.bytes.shape());
      backend(bytes).runtime.transfer(run.bytes, bytes);
      continue;
    }

    for (size_t index = run.first; index < run.end; ++index) {
      tensors_[index].copy_(inputs[index]);
    }
  }
}

}  // namespace tandem::detail
