#pragma once

#include <tandem/core/state.h>

namespace tandem::detail {

struct Tracked {
  std::string name;  ///< "GROUP/NAME"
  Stateful* object;
};

/// One rank's states, by "GROUP/NAME".
using States = std::map<std::string, StateDict>;

/// The objects' states, in host memory that they do not share. A tensor that has several names is copied
/// once, so that its file can record the tie.
States copy_states(const std::vector<Tracked>& items);

/// Gives an object the state that `copy_states` took of it.
void put_back(const Tracked& item, StateDict state);

}  // namespace tandem::detail
