#include <tandem/data/formats/decimal_marks.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

bool may_group_thousands(std::string_view cell, size_t mark) {
  const size_t first = cell.find_first_of("0123456789");
  return first < mark && mark - first <= 3 && cell[first] != '0' && cell.size() == mark + 4 &&
         cell.find_first_of("eE") == std::string_view::npos;
}

}  // namespace

void DecimalMarks::note_mark(std::string_view cell, size_t place, const LineReader& lines) {
  if (mark_ == '\0') {
    mark_ = cell[place];
    example_ = excerpt(cell);
    line_ = lines.line();
  }
  if (cell[place] != mark_) {
    lines.refuse(excerpt(cell), " and ", example_, " on line ", line_,
                 " cannot both have a decimal mark; set the option decimal_mark to the one that is");
  }
  is_certain_ = is_certain_ || !may_group_thousands(cell, place);
}

void DecimalMarks::check(char delimiter, const std::string& path) const {
  const char usual = delimiter == ';' ? ',' : '.';

  if (mark_ != '\0' && mark_ != usual && !is_certain_) {
    fail(path, ":", line_, ": ", example_, " may have a decimal mark, or a separator between thousands; ",
         "set the option decimal_mark to '.' or ','");
  }
}

}  // namespace tandem::detail
