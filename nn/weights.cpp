#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/safetensors_index.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/nn/weights.h>

namespace tandem::nn {

using namespace detail;

namespace {

bool holds_any(const std::string& name, const std::vector<std::string>& parts) {
  return std::ranges::any_of(parts,
                             [&](const std::string& part) { return name.find(part) != std::string::npos; });
}

std::string renamed(std::string name, const std::vector<Renaming>& renamings) {
  for (const auto& [from, to] : renamings) {
    if (const size_t place = name.find(from); place != std::string::npos)
      name.replace(place, from.size(), to);
  }
  return name;
}

/// A view of `tensor`, or a stand-in for one, as the module holds it.
Tensor arranged(Tensor tensor, const std::string& name, const StateDict& own, const LoadOptions& options) {
  if (tensor.dim() != 2) return tensor;

  if (holds_any(name, options.transposed)) {
    const StoredTensor* stored = stored_behind(tensor);
    tensor = stored ? stand_in_for(stored->transposed()) : tensor.detach().transpose();
  }

  if (holds_any(name, options.shortened) && own.tensors.contains(name) && own.at(name).dim() == 2) {
    const int64_t rows = std::min(tensor.size(0), whole_shape(own.at(name).shape(), rows_in(own, name))[0]);
    const StoredTensor* stored = stored_behind(tensor);
    tensor = stored ? stand_in_for(stored->first_rows(rows)) : tensor.detach().slice(0, 0, rows);
  }
  return tensor;
}

StateDict adapted(const StateDict& state, const StateDict& own, const LoadOptions& options) {
  StateDict result = {.metadata = state.metadata};
  std::map<std::string, std::string> stored_as;

  for (const auto& [stored, tensor] : state.tensors) {
    const std::string name = renamed(stored, options.rename);
    if (holds_any(name, options.skip)) {
      if (options.strict && own.tensors.contains(name))
        fail("load_weights: '", name,
             "' is skipped, but the module has it; to keep its values, give {.strict = false}");
      continue;
    }

    if (const auto [first, is_new] = stored_as.try_emplace(name, stored); !is_new)
      fail("load_weights: both '", first->second, "' and '", stored, "' are renamed to '", name, "'");

    result.tensors[name] = arranged(tensor, name, own, options);
    if (state.rows.contains(stored)) result.rows[name] = state.rows.at(stored);
  }

  // A square matrix would fit without it.
  for (const std::string& part : options.transposed) {
    if (std::ranges::none_of(stored_as, [&](const auto& names) { return holds_any(names.first, {part}); }))
      fail("load_weights: '", part, "' is to be transposed, but is in no name after the renaming");
  }
  return result;
}

/// Gives `state` the names of `own`, and no others.
LoadResult complete_from(const StateDict& own, StateDict& state) {
  LoadResult result;

  // One name of a tied parameter stands for all.
  std::map<const void*, std::string> name_given;
  for (const auto& [name, tensor] : state.tensors) {
    own.tensors.contains(name) ? void(name_given[own.at(name).impl().data] = name)
                               : result.unexpected.push_back(name);
  }
  if (name_given.empty() && !own.tensors.empty() && !state.tensors.empty()) {
    fail("load_weights: no name fits. The module has such as '", own.tensors.begin()->first,
         "', and the state such as '", state.tensors.begin()->first, "'; see LoadOptions::rename");
  }

  for (const std::string& name : result.unexpected)
    state.tensors.erase(name);

  for (const auto& [name, tensor] : own.tensors) {
    if (state.tensors.contains(name)) continue;

    const auto tie = name_given.find(tensor.impl().data);
    const bool is_tied =
        tie != name_given.end() && tensor.numel() > 0 && own.at(tie->second).shape() == tensor.shape();
    if (!is_tied) result.missing.push_back(name);

    const StateDict& source = is_tied ? state : own;
    const std::string& source_name = is_tied ? tie->second : name;
    state.tensors[name] = source.at(source_name);
    if (source.rows.contains(source_name)) state.rows[name] = source.rows.at(source_name);
  }
  return result;
}

}  // namespace

LoadResult load_weights(Module& module, const StateDict& state, const LoadOptions& options) {
  const StateDict own = module.state_dict();
  StateDict given = adapted(state, own, options);
  LoadResult result = options.strict ? LoadResult() : complete_from(own, given);

  // A module that overrides `load_state_dict` expects values.
  const bool is_plain = loading_function(module) == loading_function(Module());
  module.load_state_dict(is_plain ? given : with_values(given, own));
  return result;
}

LoadResult load_weights(Module& module, const std::string& path, const LoadOptions& options) {
  return load_weights(module, open_state(path), options);
}

}  // namespace tandem::nn
