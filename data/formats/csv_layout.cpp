#include <algorithm>
#include <functional>

#include <tandem/data/formats/columns.h>
#include <tandem/data/formats/csv_doubts.h>
#include <tandem/data/formats/csv_layout.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

bool has_name(const data::Column& column) {
  return column.name.has_value();
}

class Finder {
 public:
  Finder(const FileContents& file, const data::TableOptions& options)
      : path_(file.path()),
        options_(options),
        wants_names_(std::ranges::any_of(options.columns, has_name)),
        opening_(file, options),
        layout_{.delimiter = opening_.delimiter(), .decimal_mark = options.decimal_mark} {}

  CsvLayout find() {
    start_rows_at(find_first_row());

    const CsvLine* header = find_header();
    if (header == nullptr || header->cells.last() == 1) check_for_split_numbers();
    if (header != nullptr) take_names(*header);

    choose_columns(header);
    check_for_text();

    layout_.first_row = rows_[0]->position;
    if (layout_.end == 1) include_missing_first_rows();
    return layout_;
  }

 private:
  std::string place(const CsvLine& line) const { return text(path_, ":", line.position.line); }

  template <class... Parts>
  [[noreturn]] void refuse(const CsvLine& line, const Parts&... cause) const {
    fail(place(line), ": ", cause...);
  }

  /// The first line with a value in it, which need not be a good row. Above a header, a title may have values
  /// too, as in "Exported,2024-05-01". Where rows may hold text, though, only its width tells it from one.
  size_t find_first_row() const {
    const CsvLines lines = opening_.filled();
    if (lines.empty()) {
      fail(path_, ": it is empty", options_.skip_lines > 0 ? " below the skipped lines" : "");
    }

    const bool rows_may_hold_text = !options_.columns.empty() || options_.row_names == true;
    const size_t width = usual(lines, &Cells::size);
    size_t start = 0;

    for (size_t i = 0; i < lines.size(); ++i) {
      const Cells& cells = lines[i]->cells;

      if (!lines[i]->is_heading()) {
        const bool may_be_title =
            !lines[i]->is_numeric() && (cells.last() == 1 || !looks_like_value(cells[cells.first()]));
        if (!may_be_title || (rows_may_hold_text && cells.size() >= width)) break;
        continue;
      }

      const bool names_columns = cells.last() > 1 && !lines[i]->is_comment();
      if (i == start || names_columns) start = i + 1;
      if (rows_may_hold_text && names_columns && (cells.last() == width || cells.last() + 1 == width)) break;
    }
    return start;
  }

  void start_rows_at(size_t start) {
    const CsvLines lines = opening_.filled();
    if (start == lines.size()) refuse(*lines.back(), "there is no row of numbers up to this line");

    headings_ = lines.first(start);
    rows_ = lines.subspan(start);

    // By a vote, so that an error blames the ragged row even if that comes first.
    const size_t cells_in_row = usual(rows_, &Cells::size);
    layout_.end = usual(rows_, &Cells::last);
    layout_.margin = Cells::most;

    for (const CsvLine* row : rows_) {
      layout_.margin = std::min(layout_.margin, row->cells.first());
      if (row->cells.last() <= cells_in_row) layout_.end = std::max(layout_.end, row->cells.last());
    }
    if (layout_.end > Cells::most) refuse(*rows_[0], "it has more than the limit of ", Cells::most, " cells");
  }

  size_t width() const { return layout_.end - layout_.margin; }
  const CsvLine* above() const { return headings_.empty() ? nullptr : headings_.back(); }
  bool wants_header() const { return options_.header == true || wants_names_; }

  const CsvLine* find_header() {
    const bool has_fitting_line = above() != nullptr && fits_rows(*above());

    if (options_.header == false) {
      if (!has_fitting_line || above()->is_comment()) return nullptr;
      refuse(*above(),
             "this line has no numbers, but the option header is false; set it to true, or set skip_lines");
    }

    if (has_fitting_line) return single_header();
    if (options_.row_names == true && lacks_first_cell(rows_)) return first_row_as_header();
    if (above() != nullptr && is_misfit_header(*above())) return single_header();
    if (wants_header()) return first_row_as_header();

    const FirstLine first = judge_first_line(rows_);
    if (first == FirstLine::either) {
      refuse(*rows_[0], "this line may be a row, or the numbers of the columns as pandas and spreadsheets ",
             "write them; set the option header to true or false");
    }
    return first == FirstLine::header ? first_row_as_header() : nullptr;
  }

  /// Any sentence is cells between spaces, so there a comment is a header only on request.
  bool fits_rows(const CsvLine& line) const {
    if (line.is_comment() && layout_.delimiter == ' ') {
      return wants_header() && line.cells.last() == layout_.end + (line.cells[0] == "#");
    }
    return line.cells.last() == layout_.end;
  }

  bool is_one_name_short(const CsvLine& line) const {
    return line.cells.last() + 1 == layout_.end && line.cells.size() < layout_.end && !line.is_comment();
  }

  bool heads_row_names(const CsvLine& line) const {
    const bool is_from_r = line.text.starts_with('"') && have_quoted_row_names(rows_);
    return is_one_name_short(line) && options_.row_names.value_or(is_from_r);
  }

  /// As opposed to a title or a comment, which need not fit the rows.
  bool is_misfit_header(const CsvLine& line) const {
    if (heads_row_names(line)) return true;
    if (line.is_comment() || (is_one_name_short(line) && options_.row_names == false)) return false;
    if (layout_.delimiter != ' ' && line.cells.last() > layout_.margin + 1) return true;

    const bool is_sentence = layout_.delimiter != ' ' && line.cells[0].find(' ') != std::string_view::npos;
    if (!is_one_name_short(line) || is_sentence) return false;

    const int64_t row_spacing = rows_.size() > 1 ? rows_[1]->position.line - rows_[0]->position.line : 1;
    const bool touches_rows = rows_[0]->position.line - line.position.line <= row_spacing;
    const bool starts_like_pandas = layout_.delimiter == ' ' && line.text.starts_with(' ');
    return touches_rows && (starts_like_pandas || may_have_row_numbers(rows_));
  }

  const CsvLine* single_header() const {
    const CsvLine& lower = *above();
    if (headings_.size() < 2) return &lower;

    const CsvLine& upper = *headings_[headings_.size() - 2];
    const bool is_full =
        std::none_of(upper.cells.begin() + upper.cells.first(), upper.cells.begin() + upper.cells.last(),
                     std::mem_fn(&std::string_view::empty));

    if (width() > 2 && layout_.delimiter != ' ' && upper.cells.last() == layout_.end && is_full &&
        !upper.is_comment() && upper.position.line + 1 == lower.position.line) {
      refuse(lower, "this is a second header, or a row without numbers; keep one line of names, or set the ",
             "option skip_lines to ", upper.position.line);
    }
    return &lower;
  }

  const CsvLine* first_row_as_header() {
    start_rows_at(headings_.size() + 1);
    return above();
  }

  /// "3,25" and "1 234" are two numbers each, unless there is a sign that they may be one.
  void check_for_split_numbers() const {
    const char delimiter = layout_.delimiter;
    if (options_.delimiter || options_.row_names == true || (delimiter != ',' && delimiter != ' ')) return;

    const CsvLine* row = split_number_among(rows_, delimiter);
    const bool has_name = above() != nullptr && !above()->is_comment();

    if (row != nullptr && (has_name || have_leading_zero(rows_) || options_.decimal_mark == delimiter)) {
      refuse(*row, excerpt(row->text), " may be ", row->cells.last() == 2 ? "two" : "several",
             " numbers, or one with ", delimiter == ' ' ? "a space between thousands" : "a comma in it",
             "; set the option delimiter to '", std::string(1, delimiter), "' to part them, or else to ';'");
    }
  }

  void take_names(const CsvLine& header) {
    const Cells& cells = header.cells;
    names_.assign(cells.begin(), cells.end());

    if (header.is_comment()) remove_comment_sign();
    if (heads_row_names(header)) {
      names_.insert(names_.begin() + layout_.margin, "");
      has_row_names_ = true;
    }

    // A column that has a name is one of the table's, even if its cells are empty.
    const size_t named = cells.last() + names_.size() - cells.size();
    layout_.margin = std::min(layout_.margin, cells.first());
    if (named <= usual(rows_, &Cells::size)) layout_.end = std::max(layout_.end, named);

    if (named > layout_.end || names_.size() < layout_.end) {
      refuse(header, "the header names ", cells.last() - cells.first(), " columns, but the rows have ",
             width(),
             is_one_name_short(header) ? "; set the option row_names to true if the first holds row names, "
                                         "or to false if this is a title"
                                       : "; if it is a title, set the option skip_lines");
    }
    if (header.is_heading() || have_decimal_column(rows_, header))
      layout_.header = without_padding(header.text);
  }

  /// NumPy writes "# " before its header.
  void remove_comment_sign() {
    if (names_[0] == "#" && layout_.delimiter == ' ') {
      names_.erase(names_.begin());
    } else if (names_[0].starts_with("# ")) {
      names_[0].erase(0, 2);
    }
  }

  void choose_columns(const CsvLine* header) {
    const CsvLine& first_line = header != nullptr ? *header : *rows_[0];

    if (options_.columns.empty()) {
      choose_all_columns(first_line);
    } else {
      const ColumnFinder find_column(names_, layout_.end, place(first_line));
      for (const data::Column& column : options_.columns) {
        layout_.columns.push_back(find_column(column));
      }
    }

    // The numbers that pandas puts over unnamed columns need not agree with another shard's names.
    if (header == nullptr || !(header->is_heading() || wants_header())) return;

    for (const size_t column : layout_.columns) {
      layout_.names.push_back(column < names_.size() ? names_[column] : "");
    }
  }

  void choose_all_columns(const CsvLine& first_line) {
    const size_t first = layout_.margin + options_.row_names.value_or(has_row_names_);
    if (first == layout_.end) refuse(first_line, "there is no column beside the row names");

    // pandas calls them so once it has read them back.
    const bool may_be_row_names = !names_.empty() && (names_[first].empty() || names_[first] == "Unnamed: 0");

    if (may_be_row_names && options_.row_names != false) {
      if (first > layout_.margin) {
        refuse(first_line, "column ", first + 1,
               " has no name either; choose the columns with the option columns");
      }
      refuse(first_line, "the first column has no name, like the row numbers that pandas and R add; set the ",
             "option row_names to true to leave it out, or save with index=False or row.names=FALSE");
    }

    for (size_t column = first; column < layout_.end; ++column) {
      layout_.columns.push_back(column);
    }
  }

  void check_for_text() const {
    for (size_t column = 0; column < layout_.columns.size(); ++column) {
      const auto cell_of = [&, at = layout_.columns[column]](const CsvLine* row) {
        return at < row->cells.size() ? row->cells[at] : std::string_view();
      };
      if (std::ranges::any_of(rows_, is_written_number, cell_of)) continue;

      if (const auto row = std::ranges::find_if(rows_, is_text, cell_of); row != rows_.end()) {
        refuse(**row, layout_.cell_text(column, cell_of(*row)),
               ", which is not a number: it is a column of text; ",
               width() == 1
                   ? "check the option delimiter"
                   : "choose the others with the option columns, or read categories with a data::Table");
      }
    }
  }

  /// They look blank, but leaving them out would renumber the rows. The scan refuses them.
  void include_missing_first_rows() {
    for (const CsvLine& line : opening_.lines()) {
      const bool is_below = above() == nullptr || line.position.line > above()->position.line;

      if (is_below && line.position.line < layout_.first_row.line && line.text == lone_missing_cell) {
        layout_.first_row = line.position;
      }
    }
  }

  std::string path_;
  const data::TableOptions& options_;
  bool wants_names_;

  CsvOpening opening_;
  CsvLines headings_;
  CsvLines rows_;

  std::vector<std::string> names_;  ///< One for each cell of a row, or none.
  bool has_row_names_ = false;
  CsvLayout layout_;
};

}  // namespace

std::string CsvLayout::cell_text(size_t column, std::string_view cell) const {
  const bool is_named = !names.empty() && !names[column].empty();
  return text("column ", columns[column] + 1, is_named ? text(" (", excerpt(names[column]), ")") : "", " is ",
              cell.empty() ? "empty" : excerpt(cell));
}

CsvLayout find_layout(const FileContents& file, const data::TableOptions& options) {
  return Finder(file, options).find();
}

}  // namespace tandem::detail
