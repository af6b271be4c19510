#include <tuple>

#include <tandem/core/factories.h>
#include <tandem/distributed/checkpoint/tracked.h>

namespace tandem::detail {

States copy_states(const std::vector<Tracked>& items) {
  // The originals stay alive, since their addresses tell which tensors are one.
  States originals;
  for (const Tracked& item : items) {
    originals[item.name] = item.object->state_dict();
  }

  std::map<std::tuple<const void*, DType, Shape, Shape>, Tensor> copies;
  States on_host = originals;

  for (auto& [item, state] : on_host) {
    for (auto& [name, tensor] : state.tensors) {
      if (!tensor.defined()) continue;

      Tensor& copy = copies[{tensor.raw_data(), tensor.dtype(), tensor.shape(), tensor.strides()}];
      if (!copy.defined()) copy = empty(tensor.shape(), {.dtype = tensor.dtype()}).copy_(tensor.detach());
      tensor = copy;
    }
  }
  return on_host;
}

void put_back(const Tracked& item, StateDict state) {
  // A sharded tensor is loaded whole, and the object takes only its own slice of that.
  for (auto& [name, tensor] : state.tensors) {
    if (!state.slices.contains(name)) continue;

    const StateDict::Slice& slice = state.slices.at(name);
    const Tensor whole = zeros(slice.whole, {.dtype = tensor.dtype()});

    if (tensor.numel() > 0) {
      whole.reshape({-1}).slice(0, slice.offset, slice.offset + tensor.numel()).copy_(tensor.reshape({-1}));
    }
    tensor = whole;
  }

  state.slices.clear();
  item.object->load_state_dict(state);
}

}  // namespace tandem::detail
