#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/contents.h>

namespace tandem::detail {

struct LinePosition {
  int64_t offset = 0;  ///< In the bytes of the file's contents.
  int64_t line = 1;
};

/// Reads a text file a piece at a time: UTF-8 or UTF-16, with or without a byte-order mark, and with any line
/// ends. What it gives lasts until the next call, and is UTF-8 if `check_encoding` passes.
class LineReader {
 public:
  static constexpr size_t longest_line = 16 << 20;

  /// `start` is a `position()` of another reader of the same file.
  explicit LineReader(const FileContents& file, LinePosition start = {});

  std::optional<std::string_view> next_line();

  /// The next line, with those that follow as long as a cell in quotes goes on.
  std::optional<std::string_view> next_record(char delimiter);

  /// The next line, or some 2000 bytes of it up to a space, since some corpora are one single line.
  std::optional<std::string_view> next_passage();

  void check_encoding(std::string_view text) const;

  /// Of what comes next.
  LinePosition position() const { return next_; }

  /// The number of the line last given, or of the first in a record.
  int64_t line() const { return line_; }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail(file_.path(), ":", line_, ": ", cause...);
  }

 private:
  enum class Encoding { utf8, utf16_little, utf16_big };

  static Encoding encoding_of(std::string_view opening);

  std::string_view pending() const { return std::string_view(decoded_).substr(taken_); }
  std::string_view peek_line(size_t at_most);
  std::optional<std::string_view> take(size_t length);
  bool decode_more();

  const FileContents& file_;
  ContentsReader reader_;
  Encoding encoding_;
  LinePosition next_;
  int64_t line_;

  std::string record_;
  std::string decoded_;
  size_t taken_ = 0;    ///< Of `decoded_`.
  int64_t decoded_to_;  ///< In the file.
};

}  // namespace tandem::detail
