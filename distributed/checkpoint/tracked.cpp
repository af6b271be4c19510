#include <tandem/core/factories.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/checkpoint/tracked.h>
#include <tandem/nn/module.h>
#include <tandem/optim/optimizer.h>

namespace tandem::detail {
namespace {

struct PlainOptimizer : optim::Optimizer {
  PlainOptimizer() = default;
};

}  // namespace

TensorIdentity identity_of(const Tensor& tensor) {
  const void* place =
      tensor.numel() > 0 ? static_cast<void*>(tensor.impl().data) : tensor.impl().storage.get();
  return {place, tensor.dtype(), tensor.shape(), tensor.strides()};
}

States states_of(const std::vector<Tracked>& items) {
  States states;
  for (const Tracked& item : items) {
    states[item.name] = item.object().state_dict();
  }
  return states;
}

StateDict HostCopies::copy(StateDict state) {
  for (auto& [name, tensor] : state.tensors) {
    if (tensor.defined()) tensor = copy_of(tensor);
  }
  return state;
}

StateDict HostCopies::borrow(StateDict state) {
  for (auto& [name, tensor] : state.tensors) {
    tensor = tensor.device().is_cuda() || !tensor.is_contiguous() ? copy_of(tensor) : tensor.detach();
  }
  return state;
}

Tensor HostCopies::copy_of(const Tensor& tensor) {
  Tensor& copy = copies_[identity_of(tensor)];
  if (copy.defined()) return copy;

  copy = empty(tensor.shape(), {.dtype = tensor.dtype()}).copy_(tensor.detach());
  copy.impl().table_tag = tensor.impl().table_tag;
  return copy;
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
  item.object().load_state_dict(state);
}

StateCheck check_of(Stateful& object) {
  // Any other code might read a stand-in's values, or take the empty probe for its new state.
  const void* function = loading_function(object);
  const bool is_plain =
      function == loading_function(nn::Module()) || function == loading_function(PlainOptimizer());
  return is_plain ? probe_for_check(object) : nullptr;
}

}  // namespace tandem::detail
