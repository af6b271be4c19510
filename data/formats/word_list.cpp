#include <algorithm>
#include <utility>

#include <tandem/core/internal/file.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/line_reader.h>
#include <tandem/data/formats/word_list.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

std::string_view take_until_tab(std::string_view& line) {
  const size_t tab = std::min(line.find('\t'), line.size());
  const std::string_view cell = line.substr(0, tab);

  line.remove_prefix(std::min(tab + 1, line.size()));
  return without_spaces(cell);
}

/// GloVe, word2vec and fairseq write "the 1061396".
void take_counts_after_spaces(WordList& list) {
  const auto count_in = [](const std::string& word) {
    const size_t space = word.rfind(' ');
    return space == std::string::npos ? std::nullopt
                                      : parse_integer(std::string_view(word).substr(space + 1));
  };
  if (!std::all_of(list.words.begin() + 1, list.words.end(), count_in)) return;

  for (size_t id = 1; id < list.words.size(); ++id) {
    std::string& word = list.words[id];
    list.counts[id] = count_in(word).value_or(0);
    word = std::string(without_spaces(std::string_view(word).substr(0, word.rfind(' '))));
  }
}

}  // namespace

WordList read_word_list(const std::string& path) {
  const FileContents file(path);
  LineReader reader(file);
  WordList list;
  bool is_first = true;
  bool is_ours = false;

  while (std::optional<std::string_view> line = reader.next_line()) {
    reader.check_encoding(*line);
    line = without_spaces(reader.line() == 1 ? trimmed(*line) : *line);
    if (line->empty()) continue;

    const std::string_view word = take_until_tab(*line);
    const std::string_view count = take_until_tab(*line);
    const std::string_view role = take_until_tab(*line);

    // So that the other words of BERT's list, say, keep their ids.
    is_ours |= is_first && word == "<padding>";
    if (std::exchange(is_first, false) && (is_ours || word == "<pad>" || word == "[PAD]")) continue;

    const int64_t number = count.empty() ? 0 : parse_integer(count).value_or(-1);
    if (number < 0)
      reader.refuse("the count of ", excerpt(word), " is ", excerpt(count), ", not a whole number");
    const int64_t id = list.add(std::string(word), number);

    if (role.empty()) continue;
    if (role != "unknown" && role != "end") reader.refuse(excerpt(role), " is neither 'unknown' nor 'end'");
    if (std::exchange(role == "end" ? list.end_id : list.unknown_id, id) != 0)
      reader.refuse("a second token is marked ", excerpt(role));
  }

  if (is_first) fail(path, ": it is empty");
  if (!is_ours && std::ranges::max(list.counts) == 0) take_counts_after_spaces(list);
  return list;
}

void write_word_list(const WordList& list, const std::string& path) {
  const bool shows_counts = std::ranges::max(list.counts) > 0;
  std::string lines = "<padding>\n";

  for (int64_t id = 1; id < std::ssize(list.words); ++id) {
    const std::string_view role = id == list.unknown_id ? "\tunknown" : id == list.end_id ? "\tend" : "";
    lines +=
        text(list.words[id], shows_counts || !role.empty() ? text("\t", list.counts[id]) : "", role, "\n");
  }

  AtomicFile file(path);
  file.write(lines.data(), std::ssize(lines));
  file.commit();
}

}  // namespace tandem::detail
