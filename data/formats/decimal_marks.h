#pragma once

#include <string>
#include <string_view>

#include <tandem/data/formats/line_reader.h>

namespace tandem::detail {

/// A point or a comma in a number is taken for its decimal mark. This refuses the files in which it may
/// instead stand between thousands.
class DecimalMarks {
 public:
  void note(std::string_view cell, const LineReader& lines);

  /// After the last cell.
  void check(char delimiter, const std::string& path) const;

 private:
  char mark_ = '\0';
  std::string example_;
  int64_t line_ = 0;
  bool is_certain_ = false;
};

}  // namespace tandem::detail
