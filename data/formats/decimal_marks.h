#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <tandem/data/formats/line_reader.h>

namespace tandem::detail {

/// A point or a comma in a number is taken for its decimal mark. This refuses the files in which it may
/// instead stand between thousands.
class DecimalMarks {
 public:
  void note(std::string_view cell, const LineReader& lines) {
    const auto* mark =
        std::find_if(cell.begin(), cell.end(), [](char byte) { return byte == '.' || byte == ','; });
    if (mark != cell.end() && (*mark != mark_ || !is_certain_)) note_mark(cell, mark - cell.begin(), lines);
  }

  /// After the last cell.
  void check(char delimiter, const std::string& path) const;

 private:
  void note_mark(std::string_view cell, size_t place, const LineReader& lines);

  char mark_ = '\0';
  std::string example_;
  int64_t line_ = 0;
  bool is_certain_ = false;
};

}  // namespace tandem::detail
