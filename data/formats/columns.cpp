#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/columns.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

size_t find_column(const data::Column& column, const std::vector<std::string>& names, size_t width,
                   const std::string& place) {
  if (!column.name) {
    if (column.number < 1 || static_cast<size_t>(column.number) > width) {
      fail(place, ": there is no column ", column.number, "; they are numbered from 1 to ", width);
    }
    return column.number - 1;
  }

  const auto found = std::ranges::find(names, *column.name);
  if (found == names.end()) {
    fail(place, ": there is no column ", excerpt(*column.name), "; the header has ", names_text(names));
  }
  if (std::find(found + 1, names.end(), *found) != names.end()) {
    fail(place, ": several columns are called ", excerpt(*found), "; choose one by its number");
  }
  return found - names.begin();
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
