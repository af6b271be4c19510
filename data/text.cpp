#include <tandem/data/formats/line_reader.h>
#include <tandem/data/internal/unicode.h>
#include <tandem/data/internal/words.h>
#include <tandem/data/text.h>

namespace tandem::data {

using namespace detail;

void for_each_line(const std::string& path, const std::function<void(std::string_view line)>& visit) {
  const FileContents file(path);
  LineReader reader(file);

  while (const std::optional<std::string_view> line = reader.next_line()) {
    reader.check_encoding(*line);
    if (const std::string_view text = trimmed(*line); !text.empty()) visit(text);
  }
}

std::vector<std::string> read_lines(const std::string& path) {
  std::vector<std::string> lines;
  for_each_line(path, [&](std::string_view line) { lines.emplace_back(line); });
  return lines;
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  for_each_word(text, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

}  // namespace tandem::data
