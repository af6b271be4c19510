#include <algorithm>
#include <memory>

#include <tandem/data/formats/columns.h>
#include <tandem/data/formats/csv_doubts.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/typed_layout.h>

namespace tandem::detail {
namespace {

using TypedColumns = std::span<const TypedColumn>;

bool has_all_names(const CsvLine& line, TypedColumns columns) {
  return std::ranges::all_of(columns, [&](const TypedColumn& typed) {
    return !typed.column.name || std::ranges::count(line.cells, *typed.column.name) > 0;
  });
}

bool asks_by_name(TypedColumns columns) {
  return std::ranges::any_of(columns, [](const TypedColumn& typed) { return typed.column.name.has_value(); });
}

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

std::unique_ptr<CsvOpening> best_opening(const FileContents& file, TypedColumns columns,
                                         data::TableOptions options) {
  if (options.delimiter) return std::make_unique<CsvOpening>(file, options);

  // If that is all that is read, each line may be one list.
  const bool may_be_one_list = std::ranges::all_of(columns, [](const TypedColumn& typed) {
    return typed.column.number == 1 && typed.kind() == data::TableField::Kind::lists;
  });

  std::unique_ptr<CsvOpening> best;
  for (const char delimiter : std::string_view(may_be_one_list ? "\t" : "\t;,| ")) {
    // A space is more likely to be part of a text.
    if (delimiter == ' ' && (fitness(best->filled(), columns) > 0 || has_columns(best->filled(), columns)))
      break;

    options.delimiter = delimiter;
    auto opening = std::make_unique<CsvOpening>(file, options);
    if (!best || fitness(opening->filled(), columns) > fitness(best->filled(), columns))
      best = std::move(opening);
  }
  return best;
}

class TypedFinder {
 public:
  TypedFinder(const FileContents& file, TypedColumns columns, const data::TableOptions& options)
      : path_(file.path()),
        columns_(columns),
        options_(options),
        opening_(best_opening(file, columns, options)),
        lines_(opening_->filled()) {
    if (lines_.empty())
      fail(path_, ": it is empty", options.skip_lines > 0 ? " below the skipped lines" : "");
    width_ = usual(lines_, &Cells::size);
  }

  CsvLayout find() {
    CsvLayout layout = {.delimiter = opening_->delimiter(), .decimal_mark = options_.decimal_mark};
    skip_titles();

    const CsvLine& first = *lines_.front();
    std::vector<std::string> names;

    if (options_.header.value_or(false) || asks_by_name(columns_) ||
        (!options_.header && starts_with_header())) {
      if (lines_.size() == 1) fail(place(), ": there is no row below the header");
      names = names_in(first);
      layout.header = without_padding(first.text);
      lines_ = lines_.subspan(1);
    }
    if (width_ > Cells::most) fail(place(), ": it has more than the limit of ", Cells::most, " cells");

    layout.first_row = first_row(names.empty() ? nullptr : &first);
    layout.end = width_;

    for (const TypedColumn& typed : columns_) {
      const size_t column = find_column(typed.column, names, width_, text(path_, ":", first.position.line));
      layout.columns.push_back(column);
      if (!names.empty()) layout.names.push_back(names[column]);
    }
    return layout;
  }

 private:
  std::string place() const { return text(path_, ":", lines_.front()->position.line); }

  /// What stands above the line with the names, or else titles and comments, which have fewer cells than
  /// rows.
  void skip_titles() {
    const auto header =
        std::ranges::find_if(lines_, [&](const CsvLine* line) { return has_all_names(*line, columns_); });
    if (asks_by_name(columns_) && header != lines_.end()) {
      lines_ = {header, lines_.end()};
      return;
    }

    const auto is_title = [&](const CsvLine& line) {
      const bool is_prose = line.cells.size() == 1 && is_text(line.cells[0]);
      const bool is_short = line.cells.size() + (width_ > 2) < width_ && line.is_heading();
      return line.text.starts_with("sep=") ||
             (line.cells.size() != width_ && (line.is_comment() || is_prose || is_short));
    };
    while (lines_.size() > 1 && is_title(*lines_.front())) {
      lines_ = lines_.subspan(1);
    }

    // A spreadsheet pads a title to the table's width, so only a header below tells it from a row.
    const auto below =
        std::ranges::find_if(lines_, [](const CsvLine* line) { return line->cells.last() > 1; });
    if (options_.header != false && below != lines_.end() && (*below)->is_heading() &&
        has_name_over_numbers({below, lines_.end()})) {
      lines_ = {below, lines_.end()};
    }
  }

  const TypedColumn* chosen(size_t column) const {
    const auto found = std::ranges::find(columns_, column + 1, [](const TypedColumn& typed) {
      return static_cast<size_t>(typed.column.number);
    });
    return found == columns_.end() ? nullptr : &*found;
  }

  static std::string_view cell_of(const CsvLine* line, size_t column) {
    return column < line->cells.size() ? line->cells[column] : std::string_view();
  }

  bool has_name_over_numbers(CsvLines lines) const {
    const auto has_digit = [](std::string_view cell) {
      return cell.find_first_of("0123456789") != std::string_view::npos;
    };

    for (size_t column = 0; column < width_; ++column) {
      const auto cell = [column](const CsvLine* line) { return cell_of(line, column); };
      if (!is_text(cell(lines.front())) || looks_like_value(cell(lines.front()))) continue;

      const TypedColumn* typed = chosen(column);
      if (typed != nullptr && typed->categories() == nullptr) return true;

      // One code with a letter in it may stand among others without.
      const bool may_be_code = has_digit(cell(lines.front()));
      if (!may_be_code && std::ranges::any_of(lines.subspan(1), is_written_number, cell) &&
          std::ranges::none_of(lines.subspan(1), is_text, cell)) {
        return true;
      }
    }
    return false;
  }

  bool has_repeated_cell() const {
    for (size_t column = 0; column < width_; ++column) {
      const auto cell = [column](const CsvLine* line) { return cell_of(line, column); };
      const auto repeats = [&](const CsvLine* line) {
        return cell(line) == cell(lines_[0]) && line->text != lines_[0]->text;
      };

      if (!cell(lines_[0]).empty() && std::ranges::any_of(lines_, repeats)) return true;
    }
    return false;
  }

  bool starts_with_header() const {
    const CsvLine& first = *lines_.front();

    if (first.is_numeric()) {
      const FirstLine judged = judge_first_line(lines_);
      if (judged != FirstLine::either) return judged == FirstLine::header;
    } else if (first.is_heading() && has_name_over_numbers(lines_)) {
      return true;
    } else if (first.is_heading() ? has_repeated_cell() : !has_name_over_numbers(lines_)) {
      return false;
    }
    fail(place(), ": this line may be a header or a row; set the option header to true or false");
  }

  /// One for each cell of a row.
  std::vector<std::string> names_in(const CsvLine& header) {
    const CsvLines rows = lines_.subspan(1);
    std::vector<std::string> names(header.cells.begin(), header.cells.end());

    // R's write.table has no name over the row names. Nor has a header whose rows end in a delimiter.
    const bool is_one_short = names.size() + 1 == usual(rows, &Cells::size);
    const bool fill_last =
        std::ranges::any_of(rows, [&](const CsvLine* row) { return row->cells.last() > names.size(); });

    if (is_one_short && fill_last) {
      if (!options_.row_names.value_or(header.text.starts_with('"') && rows[0]->text.starts_with('"'))) {
        fail(place(), ": the header names ", names.size(), " columns, but the rows have ", names.size() + 1,
             "; set the option row_names to true if the first holds row names");
      }
      names.insert(names.begin(), "");
    }

    while (names.size() > 1 && names.back().empty() && names.size() > usual(rows, &Cells::size)) {
      names.pop_back();
    }
    width_ = names.size();
    return names;
  }

  /// A lone missing cell looks blank, but is a row.
  LinePosition first_row(const CsvLine* header) const {
    for (const CsvLine& line : opening_->lines()) {
      const bool is_below = header == nullptr || line.position.line > header->position.line;
      if (&line == lines_.front() || (is_below && line.text == lone_missing_cell)) return line.position;
    }
    return lines_.front()->position;
  }

  std::string path_;
  TypedColumns columns_;
  const data::TableOptions& options_;

  std::unique_ptr<CsvOpening> opening_;
  CsvLines lines_;  ///< Those that are not yet known to be titles or the header.
  size_t width_ = 0;
};

}  // namespace

CsvLayout find_typed_layout(const FileContents& file, TypedColumns columns,
                            const data::TableOptions& options) {
  return TypedFinder(file, columns, options).find();
}

}  // namespace tandem::detail
