#include <algorithm>
#include <memory>
#include <set>

#include <tandem/data/formats/columns.h>
#include <tandem/data/formats/csv_doubts.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/typed_delimiter.h>
#include <tandem/data/formats/typed_layout.h>

namespace tandem::detail {
namespace {

class TypedFinder {
 public:
  TypedFinder(const FileContents& file, TypedColumns columns, const data::TableOptions& options)
      : path_(file.path()),
        file_bytes_(file.size()),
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
    const std::string first_place = place();
    std::vector<std::string> names;

    // A column that is missing says more than a doubt about the header would.
    const ColumnFinder find_by_number(names, std::max(width_, first.cells.size()), first_place);
    for (const TypedColumn& typed : columns_) {
      if (!typed.column.name) find_by_number(typed.column);
    }

    if (options_.header.value_or(false) || asks_by_name(columns_) ||
        (!options_.header && starts_with_header())) {
      names = names_in(first);
      width_ = names.size();
      layout.header = without_padding(first.text);
      lines_ = lines_.subspan(1);
    }
    if (width_ > Cells::most) fail(first_place, ": it has more than the limit of ", Cells::most, " cells");

    layout.first_row = first_row(names.empty() ? nullptr : &first);
    layout.end = width_;

    const ColumnFinder find_column(names, width_, first_place);
    for (const TypedColumn& typed : columns_) {
      if (!typed.column.name && !options_.row_names && !names.empty() &&
          (names[0].empty() || names[0] == "Unnamed: 0")) {
        fail(first_place,
             ": the first column has no name, like the row numbers that pandas and R add; set the option ",
             "row_names to true to number the columns after it, or to false");
      }

      const size_t column = find_column(typed.column.name ? typed.column : number_in_file(typed));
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
             (line.cells.size() != width_ &&
              (line.is_comment() || (options_.header != false && (is_prose || is_short))));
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

  size_t number_in_file(const TypedColumn& typed) const {
    return typed.column.number + (options_.row_names == true);
  }

  static std::string_view cell_of(const CsvLine* line, size_t column) {
    return column < line->cells.size() ? line->cells[column] : std::string_view();
  }

  bool has_name_over_numbers(CsvLines lines) const {
    const auto has_digit = [](std::string_view cell) {
      return cell.find_first_of("0123456789") != std::string_view::npos;
    };

    const auto is_empty_list = [](std::string_view cell) {
      return cell == "[]" || cell == "{}" || cell == "()";
    };
    constexpr int64_t telling_numbers = 3;

    std::set<size_t> read_as_numbers;
    for (const TypedColumn& typed : columns_) {
      if (typed.categories() == nullptr) read_as_numbers.insert(number_in_file(typed));
    }

    for (size_t column = 0; column < width_; ++column) {
      const auto cell = [column](const CsvLine* line) { return cell_of(line, column); };
      if (!is_text(cell(lines.front())) || looks_like_value(cell(lines.front())) ||
          is_empty_list(cell(lines.front())))
        continue;

      if (read_as_numbers.contains(column + 1)) return true;

      // One code with a letter in it may stand among others without.
      const bool may_be_code = has_digit(cell(lines.front()));
      if (!may_be_code &&
          std::ranges::count_if(lines.subspan(1), is_written_number, cell) >= telling_numbers &&
          std::ranges::none_of(lines.subspan(1), is_text, cell)) {
        return true;
      }
    }
    return false;
  }

  /// One name may be a value too, as "word" is in a list of words.
  bool most_first_cells_recur() const {
    std::vector<const CsvLine*> others(lines_.begin(), lines_.end());
    std::erase_if(others, [&](const CsvLine* line) { return line->text == lines_[0]->text; });
    size_t recurring = 0;

    for (size_t column = 0; column < width_; ++column) {
      recurring += std::ranges::any_of(
          others, [&](const CsvLine* line) { return cell_of(line, column) == cell_of(lines_[0], column); });
    }
    return 2 * recurring > width_;
  }

  bool starts_with_header() const {
    const CsvLine& first = *lines_.front();
    const auto has_number = [&](const TypedColumn& typed) {
      return typed.categories() == nullptr && !cell_of(&first, number_in_file(typed) - 1).empty();
    };

    if (first.is_heading()) {
      if (has_name_over_numbers(lines_)) return true;
      if (std::ranges::any_of(columns_, has_number) || most_first_cells_recur()) return false;
    } else if (!has_name_over_numbers(lines_)) {
      const FirstLine judged = judge_first_line(lines_);
      if (judged == FirstLine::row) return false;
      if (judged == FirstLine::header && first.is_numeric()) return true;
    }
    fail(place(), ": this line may be a header or a row; set the option header to true or false");
  }

  /// One for each cell of a row.
  std::vector<std::string> names_in(const CsvLine& header) const {
    const CsvLines rows = lines_.subspan(1);
    std::vector<std::string> names(header.cells.begin(), header.cells.end());
    if (rows.empty()) return names;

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
    return names;
  }

  /// A lone missing cell looks blank, but is a row. A shard may have none.
  LinePosition first_row(const CsvLine* header) const {
    for (const CsvLine& line : opening_->lines()) {
      const bool is_below = header == nullptr || line.position.line > header->position.line;
      if ((!lines_.empty() && &line == lines_.front()) || (is_below && line.text == lone_missing_cell))
        return line.position;
    }
    return {.offset = file_bytes_};
  }

  std::string path_;
  int64_t file_bytes_;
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
