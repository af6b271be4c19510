#pragma once

#include <string>
#include <vector>

#include <tandem/nn/module.h>

namespace tandem::nn {

struct Renaming {
  std::string from, to;
};

/// Names are matched by plain text, anywhere in them. The other options see them after the renaming.
struct LoadOptions {
  /// Without it, names that only the module or only the state has are returned, and are no error.
  bool strict = true;

  /// In turn, each replaces the first `from` in a name. An empty one adds a prefix.
  std::vector<Renaming> rename = {};

  /// Tensors of the state to leave out, such as a head of another size.
  std::vector<std::string> skip = {};

  /// Matrices that are stored as [in, out], as GPT-2's are.
  std::vector<std::string> transposed = {};

  /// Tables of which the module may have only the first rows, such as the positions of a shorter context.
  std::vector<std::string> shortened = {};
};

struct LoadResult {
  std::vector<std::string> missing;     ///< The module's tensors that keep their values.
  std::vector<std::string> unexpected;  ///< The state's tensors that were not used, as renamed.
};

/// `load_state_dict` for weights that another program wrote. A tensor of the wrong shape is an error even if
/// it is not strict, and so is a state in which no name fits. After an error nothing has changed.
LoadResult load_weights(Module& module, const StateDict& state, const LoadOptions& options = {});

/// The same from a file that `tandem::load` reads, but straight into the module's tensors, a megabyte at a
/// time. An error in reading may leave some of them changed.
LoadResult load_weights(Module& module, const std::string& path, const LoadOptions& options = {});

}  // namespace tandem::nn
