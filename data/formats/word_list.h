#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tandem::detail {

/// All that a Vocabulary is made of, by id. So the first word is padding, and empty.
struct WordList {
  std::vector<std::string> words = {""};
  std::vector<int64_t> counts = {0};

  // 0 if there is none.
  int64_t unknown_id = 0;
  int64_t end_id = 0;

  /// Returns its id.
  int64_t add(std::string word, int64_t count = 0) {
    words.push_back(std::move(word));
    counts.push_back(count);
    return std::ssize(words) - 1;
  }
};

// "<padding>", and then a line for each word. Its count may follow after a tab, and "unknown" or "end" after
// another.

WordList read_word_list(const std::string& path);
void write_word_list(const WordList& list, const std::string& path);

}  // namespace tandem::detail
