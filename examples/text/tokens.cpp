#include "tokens.h"

#include <algorithm>

#include <tandem/core/error.h>

namespace tandem::examples {

Sequences read_token_sequences(const std::string& path, const data::TokenOptions& options, int64_t held_out) {
  const auto [all, named] = data::open_tokens(path, options);
  if (named) return {all, data::random_split(*named, std::min(held_out, named->size())).chosen, all};

  if (all.size() < 2) {
    throw Error(path + " has one sequence of " + std::to_string(options.context) +
                " tokens, but another must be held out; give a shorter --context");
  }
  const auto [rest, chosen] = data::random_split(all, std::clamp<int64_t>(all.size() / 10, 1, held_out));
  return {rest, chosen, all};
}

}  // namespace tandem::examples
