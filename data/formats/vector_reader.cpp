#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/line_reader.h>
#include <tandem/data/formats/vector_reader.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

constexpr int64_t widest_vector = 1 << 20;

/// The lines that are not blank, parted at spaces and tabs.
class SpacedLines {
 public:
  explicit SpacedLines(const FileContents& file) : reader_(file) {}

  bool next() {
    do {
      const std::optional<std::string_view> line = reader_.next_line();
      if (!line) return false;

      has_line_end_ = reader_.position().line > reader_.line();
      line_ = without_spaces(line->substr(reader_.line() == 1 && line->starts_with("\uFEFF") ? 3 : 0));
    } while (line_.empty() || line_ == "\x1A");

    parts_.clear();
    for (const char *at = line_.data(), *end = at + line_.size(); at != end;) {
      const char* stop = std::find_if(at, end, is_space);
      parts_.emplace_back(at, stop);
      at = std::find_if_not(stop, end, is_space);
    }
    return true;
  }

  std::string_view line() const { return line_; }
  std::span<const std::string_view> parts() const { return parts_; }
  const LineReader& reader() const { return reader_; }

  /// The numbers at the line's end, after at least `others` parts.
  int64_t count_numbers(int64_t others) const {
    const auto is_number = [](std::string_view part) { return !is_text(part); };
    return std::find_if_not(parts_.rbegin(), parts_.rend() - others, is_number) - parts_.rbegin();
  }

  /// From the last parts.
  void parse(std::vector<float>& vector) const {
    const std::span numbers = parts().last(vector.size());

    for (size_t i = 0; i < vector.size(); ++i) {
      vector[i] = static_cast<float>(parse_number(numbers[i]).value_or(NAN));
      if (std::isfinite(vector[i])) continue;

      reader_.check_encoding(line_);
      reader_.refuse(excerpt(numbers[i]), " is not a finite float32", cut_remark());
    }
    if (!has_line_end_) check_last_is_whole(numbers);
  }

  const char* cut_remark() const { return has_line_end_ ? "" : "; the file seems to be cut short"; }

 private:
  static bool is_space(char byte) { return byte == ' ' || byte == '\t'; }

  /// Only its digits tell a file without a last line end from one that was cut within a number.
  void check_last_is_whole(std::span<const std::string_view> numbers) const {
    const auto decimals = [](std::string_view number) {
      number = number.substr(0, number.find_first_of("eE"));
      return number.size() - std::min(number.find_first_of(".,"), number.size());
    };
    const size_t exponent = numbers.back().find_first_of("eE");
    const auto [fewest, most] = std::ranges::minmax(numbers, {}, decimals);

    // Numbers that keep every bit differ in length, so any may be the start of a longer one.
    const bool has_all_digits = decimals(numbers.back()) == decimals(most) &&
                                (decimals(most) < 8 || decimals(fewest) == decimals(most));
    if (exponent == std::string_view::npos ? has_all_digits : numbers.back().size() - exponent >= 4) return;

    reader_.refuse("the file ends with ", excerpt(numbers.back()),
                   " and no line end, so it may be cut short; if it is whole, add one");
  }

  LineReader reader_;
  std::string_view line_;
  std::vector<std::string_view> parts_;
  bool has_line_end_ = true;
};

struct VectorCounts {
  int64_t words, width;
};

/// word2vec's first line.
std::optional<VectorCounts> counts_in(const SpacedLines& lines) {
  const std::span parts = lines.parts();
  if (parts.size() != 2 || !is_integer(parts[0]) || !is_integer(parts[1])) return std::nullopt;

  const VectorCounts counts = {parse_integer(parts[0]).value_or(-1), parse_integer(parts[1]).value_or(-1)};
  if (counts.words < 1 || counts.width < 1 || counts.width > widest_vector) {
    lines.reader().refuse("the header says ", excerpt(lines.line()),
                          ", but there must be 1 word or more, and a width from 1 to ", widest_vector);
  }
  return counts;
}

void check_word_count(const std::string& path, int64_t found, int64_t promised) {
  if (found < promised)
    fail(path, ": it is cut short: its header promises ", promised, " words, but there are ", found);
  if (found > promised) fail(path, ": it has more than the ", promised, " words that its header promises");
}

/// From the present line on. A word may have spaces in it, as some of GloVe's do.
void read_text_vectors(const std::string& path, SpacedLines& lines, std::optional<VectorCounts> counts,
                       const VectorVisitor& visit) {
  const int64_t width = counts ? counts->width : lines.count_numbers(1);
  std::vector<float> vector(width);
  int64_t words = 0;

  do {
    const std::span parts = lines.parts();
    const int64_t in_word = std::ssize(parts) - width;

    if (width == 0 || in_word < 1 || (in_word > 1 && lines.count_numbers(1) != width)) {
      lines.reader().check_encoding(lines.line());
      if (width == 0) lines.reader().refuse("this is not a word and its numbers, with spaces between them");

      lines.reader().refuse(excerpt(parts[0]), " has ", lines.count_numbers(1), " numbers, but the ",
                            counts ? "header says " : "first word has ", width, lines.cut_remark());
    }
    lines.parse(vector);

    const std::string_view word(parts[0].begin(), parts[in_word - 1].end());
    lines.reader().check_encoding(word);
    if (!visit(word, vector)) return;
    ++words;
  } while (lines.next());

  if (counts) check_word_count(path, words, counts->words);
}

/// Each word is followed by a space and its floats, and those perhaps by a line end.
void read_binary_vectors(const FileContents& file, int64_t offset, VectorCounts counts,
                         const VectorVisitor& visit) {
  constexpr size_t longest_word = 1 << 16;
  const size_t vector_bytes = counts.width * sizeof(float);

  ContentsReader reader(file);
  std::vector<float> vector(counts.width);
  std::string buffer;
  std::string_view rest;

  for (int64_t words = 0;; ++words) {
    if (rest.size() < longest_word + vector_bytes && offset < file.size()) {
      const std::string more = reader.bytes_at(offset, 16 * longest_word + vector_bytes);
      offset += std::ssize(more);
      rest = buffer = std::string(rest) + more;
    }

    rest.remove_prefix(rest.starts_with('\n'));
    if (words == counts.words || rest.empty())
      return check_word_count(file.path(), words + !rest.empty(), counts.words);

    const size_t space = rest.substr(0, longest_word).find(' ');
    const std::string_view word = rest.substr(0, std::min(space, longest_word));

    if (word.empty() || word.size() == longest_word || valid_utf8_bytes(word) < word.size() ||
        word.find_first_of(std::string_view("\0\t\r\n", 4)) != std::string_view::npos) {
      fail(file.path(), ": word ", words + 1, " is ", excerpt(word),
           ", which is not text in UTF-8; the file is damaged, or its width is not the ", counts.width,
           " of its header");
    }
    if (rest.size() < word.size() + 1 + vector_bytes) check_word_count(file.path(), words, counts.words);

    std::memcpy(vector.data(), word.data() + word.size() + 1, vector_bytes);
    if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }))
      fail(file.path(), ": the vector of ", excerpt(word), " is not finite");

    if (!visit(word, vector)) return;
    rest.remove_prefix(word.size() + 1 + vector_bytes);
  }
}

/// Where the first word begins, if this is word2vec's binary format. In text, numbers follow that word.
std::optional<int64_t> start_of_binary(const FileContents& file, VectorCounts& counts) {
  const std::string opening = ContentsReader(file).bytes_at(0, 4096);
  if (opening.starts_with("\xBA\x16\x4F\x2F"))
    fail(file.path(), ": it is a whole model of fastText; read its .vec file");

  const size_t line_end = opening.find_first_not_of("0123456789 ");
  const size_t space = opening.find(' ');
  if (line_end == std::string::npos || opening[line_end] != '\n' || space >= line_end) return std::nullopt;

  const std::string_view header = std::string_view(opening).substr(0, line_end);
  counts = {parse_integer(header.substr(0, space)).value_or(0),
            parse_integer(without_spaces(header.substr(space))).value_or(0)};
  if (counts.words < 1 || counts.width < 1 || counts.width > widest_vector) return std::nullopt;

  const std::string_view body = std::string_view(opening).substr(line_end + 1);
  const std::string_view floats = body.substr(std::min(body.find(' '), body.size()));
  const std::string_view line = floats.substr(0, floats.find_first_of("\r\n"));

  const bool has_numbers = std::ssize(line) >= std::min(2 * counts.width, std::ssize(floats)) &&
                           line.find_first_not_of("0123456789+-.,eE \t") == std::string_view::npos;
  const bool has_controls = std::ranges::any_of(
      floats, [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < ' '); });
  const bool is_utf8 = valid_utf8_bytes(floats) + (opening.size() < 4096 ? 0 : 3) >= floats.size();

  if (has_numbers || (is_utf8 && !has_controls)) return std::nullopt;
  return line_end + 1;
}

/// The one file that a key of the folder's configuration names.
std::string projector_file(const std::string& folder, std::string_view key) {
  const FileContents config(folder + "/projector_config.pbtxt");
  const std::string all = ContentsReader(config).bytes_at(0, 1 << 20);

  const size_t place = all.find(key);
  const size_t open = all.find('"', place);
  const size_t close = open == std::string::npos ? open : all.find('"', open + 1);

  if (close == std::string::npos || all.rfind(key) != place)
    fail(config.path(), ": it must have exactly one ", key);
  return std::filesystem::path(folder) / all.substr(open + 1, close - open - 1);
}

void read_projector(const std::string& folder, const VectorVisitor& visit) {
  const FileContents numbers_file(projector_file(folder, "tensor_path"));
  const FileContents words_file(projector_file(folder, "metadata_path"));
  SpacedLines numbers(numbers_file), words(words_file);
  std::vector<float> vector;

  // Metadata of several columns has a header, and the word first.
  bool has_word = words.next();
  if (has_word && words.line().find('\t') != std::string_view::npos) has_word = words.next();

  for (; numbers.next(); has_word = words.next()) {
    if (!has_word)
      fail(words_file.path(), ": it is cut short: it has fewer lines than ", numbers_file.path());
    if (vector.empty()) vector.resize(numbers.parts().size());

    if (numbers.parts().size() != vector.size())
      numbers.reader().refuse("there are ", numbers.parts().size(), " numbers, but the first line has ",
                              vector.size(), numbers.cut_remark());
    numbers.parse(vector);

    words.reader().check_encoding(words.line());
    if (!visit(without_spaces(words.line().substr(0, words.line().find('\t'))), vector)) return;
  }
  if (has_word || vector.empty())
    fail(numbers_file.path(), ": it is cut short: it has fewer lines than ", words_file.path());
}

}  // namespace

void for_each_vector_in(const std::string& path, const VectorVisitor& visit) {
  if (std::error_code unknown; std::filesystem::is_directory(path, unknown))
    return read_projector(path, visit);

  const FileContents file(path);
  if (VectorCounts counts = {}; const std::optional<int64_t> start = start_of_binary(file, counts))
    return read_binary_vectors(file, *start, counts, visit);

  SpacedLines lines(file);
  if (!lines.next()) fail(path, ": it is empty");

  const std::optional<VectorCounts> counts = counts_in(lines);
  if (counts && !lines.next()) check_word_count(path, 0, counts->words);
  read_text_vectors(path, lines, counts, visit);
}

}  // namespace tandem::detail
