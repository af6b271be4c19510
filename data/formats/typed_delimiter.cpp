#include <algorithm>
#include <unordered_set>

#include <tandem/data/formats/typed_delimiter.h>

namespace tandem::detail {
namespace {

bool has_columns(CsvLines lines, TypedColumns columns) {
  const auto width = static_cast<int64_t>(lines.empty() ? 0 : usual(lines, &Cells::size));

  return std::ranges::all_of(columns,
                             [&](const TypedColumn& typed) { return typed.column.number <= width; }) &&
         std::ranges::any_of(lines, [&](const CsvLine* line) { return has_all_names(*line, columns); });
}

/// How well a delimiter parts the lines: best if it gives the columns that are asked for, and then by the
/// lines that get the usual number of cells. 0 if it parts nothing.
size_t fitness(CsvLines lines, TypedColumns columns) {
  const size_t width = lines.empty() ? 0 : usual(lines, &Cells::size);
  if (width < 2) return 0;

  const auto is_usual = [&](const CsvLine* line) { return line->cells.size() == width; };
  return std::ranges::count_if(lines, is_usual) + (has_columns(lines, columns) ? lines.size() : 0);
}

}  // namespace

bool asks_by_name(TypedColumns columns) {
  return std::ranges::any_of(columns, [](const TypedColumn& typed) { return typed.column.name.has_value(); });
}

bool has_all_names(const CsvLine& line, TypedColumns columns) {
  if (!asks_by_name(columns)) return true;

  const std::unordered_set<std::string_view> cells(line.cells.begin(), line.cells.end());
  return std::ranges::all_of(columns, [&](const TypedColumn& typed) {
    return !typed.column.name || cells.contains(*typed.column.name);
  });
}

std::unique_ptr<CsvOpening> best_opening(const FileContents& file, TypedColumns columns,
                                         data::TableOptions options) {
  if (options.delimiter) return std::make_unique<CsvOpening>(file, options);

  // If that is all that is read, each line may be one list.
  const bool may_be_one_list = std::ranges::all_of(columns, [](const TypedColumn& typed) {
    return typed.column.number == 1 && typed.kind() == data::TableField::Kind::lists;
  });

  const auto is_list = [](const TypedColumn& typed) { return typed.kind() == data::TableField::Kind::lists; };
  const auto parts_lists = [&](char sign) {
    return std::ranges::any_of(columns, [&](const TypedColumn& typed) {
      return is_list(typed) && typed.field->lists.separator == sign;
    });
  };

  std::unique_ptr<CsvOpening> best;
  size_t best_fitness = 0;
  char rival = '\0';

  for (const char delimiter : std::string_view(may_be_one_list ? "\t" : "\t;,| ")) {
    // A space is more likely to be part of a text.
    if (delimiter == ' ' && (best_fitness > 0 || has_columns(best->filled(), columns))) break;

    options.delimiter = delimiter;
    auto opening = std::make_unique<CsvOpening>(file, options);
    const size_t own = fitness(opening->filled(), columns);
    const bool ties = own > 0 && own == best_fitness && best->delimiter() != '\t' && !parts_lists(delimiter);

    if (!best || own > best_fitness || (ties && parts_lists(best->delimiter()))) {
      best = std::move(opening);
      best_fitness = own;
      rival = '\0';
    } else if (ties) {
      rival = delimiter;
    }
  }

  if (rival != '\0' && std::ranges::any_of(columns, is_list)) {
    fail(file.path(), ": either '", std::string(1, best->delimiter()), "' or '", std::string(1, rival),
         "' may part its cells, and the other the items of a list; set the option delimiter");
  }
  return best;
}

}  // namespace tandem::detail
