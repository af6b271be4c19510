#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Files may be UTF-8 or UTF-16, with or without a byte-order mark, with any line ends, and in gzip. Strings
// are UTF-8.
namespace tandem::data {

/// The lines of one file that are not blank, without the spaces around them.
std::vector<std::string> read_lines(const std::string& path);

/// The same, one at a time, for a file of any size.
void for_each_line(const std::string& path, const std::function<void(std::string_view line)>& visit);

/// Texts in memory, to make a Corpus of. `labels` and `classes` may both be empty.
struct LabelledText {
  std::vector<std::string> texts;
  std::vector<int64_t> labels;       ///< For each text, its place in `classes`.
  std::vector<std::string> classes;  ///< Sorted.
};

/// The runs of letters and digits, in any script, case-folded. Each Chinese character is a word, and no
/// symbol is part of a word beside it.
std::vector<std::string> split_words(std::string_view text);

}  // namespace tandem::data
