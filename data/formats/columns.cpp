#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/columns.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

ColumnFinder::ColumnFinder(const std::vector<std::string>& names, size_t width, std::string place)
    : names_(names), width_(width), place_(std::move(place)) {
  for (size_t column = 0; column < names.size(); ++column) {
    by_name_.emplace(names[column], column);
  }
}

size_t ColumnFinder::operator()(const data::Column& column) const {
  if (!column.name) {
    if (column.number < 1 || static_cast<size_t>(column.number) > width_) {
      fail(place_, ": there is no column ", column.number, "; they are numbered from 1 to ", width_);
    }
    return column.number - 1;
  }

  const auto [found, end] = by_name_.equal_range(*column.name);
  if (found == end) {
    fail(place_, ": there is no column ", excerpt(*column.name), "; the header has ", names_text(names_));
  }
  if (std::next(found) != end) {
    fail(place_, ": several columns are called ", excerpt(*column.name), "; choose one by its number");
  }
  return found->second;
}

std::string names_text(const std::vector<std::string>& names) {
  constexpr size_t most_names = 12;
  std::string list;

  for (size_t i = 0; i < std::min(names.size(), most_names); ++i) {
    list += text(i == 0 ? "" : " ", excerpt(names[i]));
  }
  return names.empty() ? "none" : names.size() > most_names ? list + " ..." : list;
}

}  // namespace tandem::detail
