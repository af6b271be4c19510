#pragma once

#include <tuple>

#include <tandem/core/internal/state_check.h>

namespace tandem::detail {

struct Tracked {
  std::string name;  ///< "GROUP/NAME"
  Follower<Stateful> follower;

  Stateful& object() const { return follower.get(("Checkpoint: the item " + name).c_str()); }
};

/// One rank's states, by "GROUP/NAME".
using States = std::map<std::string, StateDict>;

/// Equal for the handles of one tensor, while it lives.
using TensorIdentity = std::tuple<const void*, DType, Shape, Shape>;
TensorIdentity identity_of(const Tensor& tensor);

/// These may share memory with the objects.
States states_of(const std::vector<Tracked>& items);

/// Moves states to contiguous host memory. A tensor that has several names is copied once, so that its file
/// can record the tie. The originals must outlive it.
class HostCopies {
 public:
  /// It shares no memory with `state`.
  StateDict copy(StateDict state);

  /// It shares the tensors that need no copy.
  StateDict borrow(StateDict state);

 private:
  Tensor copy_of(const Tensor& tensor);

  std::map<TensorIdentity, Tensor> copies_;
};

/// Gives an object a copy of its earlier state.
void put_back(const Tracked& item, StateDict state);

/// The check of a module or optimizer that does not override `load_state_dict`, and so can take stand-ins.
/// Any other object has none, and needs values.
StateCheck check_of(Stateful& object);

}  // namespace tandem::detail
