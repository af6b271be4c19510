#pragma once

#include <functional>
#include <string_view>

namespace tandem::detail {

using WordVisitor = std::function<void(std::string_view word)>;

/// Calls `visit` with each word of `text`, as `split_words` defines them.
void for_each_word(std::string_view text, const WordVisitor& visit);

}  // namespace tandem::detail
