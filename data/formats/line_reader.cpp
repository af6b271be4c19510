#include <algorithm>
#include <utility>

#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/formats/line_reader.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

constexpr int64_t piece_bytes = 32 << 10;

bool continues_character(char byte) {
  return (byte & 0xC0) == 0x80;
}

int64_t bytes_in_utf16(std::string_view text) {
  int64_t units = 0;
  for (const char byte : text) {
    units += !continues_character(byte) + ((byte & 0xF8) == 0xF0);
  }
  return 2 * units;
}

void refuse_other_formats(std::string_view opening, const std::string& path) {
  static constexpr std::pair<std::string_view, std::string_view> compressions[] = {
      {"\x1F\x8B", "gzip twice"},
      {"BZh91AY&SY", "bzip2"},
      {"\xFD\x37\x7A\x58\x5A", "xz"},
      {"\x28\xB5\x2F\xFD", "zstd"}};

  for (const auto& [signature, name] : compressions) {
    if (opening.starts_with(signature)) fail(path, ": it is compressed with ", name, "; unpack it");
  }

  if (opening.starts_with("PK\3\4") || opening.starts_with("\xD0\xCF\x11\xE0")) {
    fail(path, ": it is a workbook, a document or a zip archive; save it as CSV or plain text");
  }
}

}  // namespace

LineReader::LineReader(const FileContents& file, LinePosition start)
    : file_(file), reader_(file), next_(start), line_(start.line) {
  const std::string opening = reader_.bytes_at(0, 4096);

  refuse_other_formats(opening, file.path());
  encoding_ = encoding_of(opening);

  for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"}) {
    if (start.offset == 0 && opening.starts_with(mark)) next_.offset = std::ssize(mark);
  }
  decoded_to_ = next_.offset;
}

LineReader::Encoding LineReader::encoding_of(std::string_view opening) {
  if (opening.starts_with("\xEF\xBB\xBF")) return Encoding::utf8;
  if (opening.starts_with("\xFF\xFE")) return Encoding::utf16_little;
  if (opening.starts_with("\xFE\xFF")) return Encoding::utf16_big;

  // Without a mark, UTF-16 shows in the zero half of its spaces and line ends, which occur in any script.
  // Zeros on both sides alike, or just a few, are damage in UTF-8.
  size_t zeros[2] = {};
  for (size_t i = 0; i < opening.size(); ++i) {
    zeros[i % 2] += opening[i] == '\0';
  }

  const auto [fewer, more] = std::minmax(zeros[0], zeros[1]);
  if (more - fewer <= 1 + opening.size() / 128) return Encoding::utf8;
  return zeros[1] > zeros[0] ? Encoding::utf16_little : Encoding::utf16_big;
}

std::optional<std::string_view> LineReader::next_line() {
  const std::string_view line = peek_line(longest_line + 1);
  if (line.size() > longest_line) refuse("the line is longer than the limit of ", bytes_text(longest_line));

  return take(line.size());
}

std::optional<std::string_view> LineReader::next_record(char delimiter) {
  const std::optional<std::string_view> first = next_line();
  if (!first || !ends_within_quotes(*first, delimiter)) return first;

  const int64_t first_line = line_;
  record_ = *first;

  for (bool is_open = true; is_open;) {
    const std::optional<std::string_view> more = next_line();
    const QuoteEnd end = more ? quote_end(*more, delimiter) : QuoteEnd::never;
    line_ = first_line;

    if (end == QuoteEnd::never || record_.size() > longest_line) {
      refuse("a cell starts with a quote, but does not end with one; put it in quotes, and double its own");
    }
    record_.append("\n").append(*more);
    is_open = end == QuoteEnd::later || ends_within_quotes('"' + std::string(*more), delimiter);
  }
  return record_;
}

std::optional<std::string_view> LineReader::next_passage() {
  constexpr size_t usual = 2000;
  constexpr size_t longest = 16000;

  const std::string_view line = peek_line(longest + 1);
  size_t length = std::min({line.find(' ', usual), line.size(), longest});

  while (length > usual && length < line.size() && continues_character(line[length])) {
    --length;
  }
  return take(length);
}

void LineReader::check_encoding(std::string_view text) const {
  if (text.find('\0') != std::string_view::npos) {
    refuse("there is a zero byte, so this is not text in UTF-8 or UTF-16");
  }

  const size_t valid = valid_utf8_bytes(text);
  if (valid == text.size()) return;

  if (encoding_ != Encoding::utf8) refuse("this is not text in UTF-8 or UTF-16");
  refuse("the byte 0x", hexadecimal(text[valid]), " is not UTF-8; save the file as UTF-8");
}

/// Decodes a byte beyond the line's end too, which tells CR from CRLF.
std::string_view LineReader::peek_line(size_t at_most) {
  line_ = next_.line;
  size_t length = 0;

  do {
    std::string_view unseen = pending().substr(length, at_most - length);
    unseen = unseen.substr(0, unseen.find('\n'));
    length += unseen.substr(0, unseen.find('\r')).size();
  } while (length + 2 > pending().size() && decode_more());

  return pending().substr(0, length);
}

std::optional<std::string_view> LineReader::take(size_t length) {
  const std::string_view text = pending();

  if (length == text.size() && encoding_ != Encoding::utf8 && file_.size() % 2 != 0) {
    refuse("the file ends in the middle of a UTF-16 character");
  }
  if (text.empty()) return std::nullopt;

  const std::string_view after = text.substr(length);
  const size_t line_end = after.starts_with("\r\n") ? 2 : after.starts_with('\r') || after.starts_with('\n');
  const std::string_view taken = text.substr(0, length + line_end);

  taken_ += taken.size();
  next_.offset += encoding_ == Encoding::utf8 ? std::ssize(taken) : bytes_in_utf16(taken);
  next_.line += line_end > 0;
  return text.substr(0, length);
}

bool LineReader::decode_more() {
  const int64_t bytes = std::min(piece_bytes, file_.size() - decoded_to_);
  if (bytes < (encoding_ == Encoding::utf8 ? 1 : 2)) return false;

  decoded_.erase(0, taken_);
  taken_ = 0;

  if (encoding_ == Encoding::utf8) {
    decoded_.resize(decoded_.size() + bytes);
    reader_.read(decoded_.data() + decoded_.size() - bytes, bytes, decoded_to_);
    decoded_to_ += bytes;
  } else {
    std::string piece(bytes - bytes % 2, '\0');
    reader_.read(piece.data(), std::ssize(piece), decoded_to_);

    const std::endian order = encoding_ == Encoding::utf16_big ? std::endian::big : std::endian::little;
    decoded_to_ += append_utf16(decoded_, piece, order);
  }
  return true;
}

}  // namespace tandem::detail
