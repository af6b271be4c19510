#include <algorithm>
#include <set>
#include <span>
#include <vector>

#include <tandem/data/formats/columns.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/labelled_layout.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

struct TabbedLine {
  int64_t number;
  LinePosition end;
  std::string text;
  std::vector<std::string> cells;
};

using TabbedLines = std::span<const TabbedLine>;

std::vector<TabbedLine> read_tabbed_opening(const FileContents& file, const data::CorpusOptions& options) {
  constexpr size_t most_lines = 200;
  constexpr int64_t most_bytes = 1 << 20;

  LineReader reader(file);
  std::vector<TabbedLine> lines;

  while (lines.size() < most_lines && reader.position().offset < most_bytes) {
    const std::optional<std::string_view> line = next_text(reader, options);
    if (!line) break;
    lines.push_back({reader.line(), reader.position(), std::string(*line), cells_between_tabs(*line)});
  }
  return lines;
}

size_t fewest_cells(TabbedLines lines) {
  const auto count = [](const TabbedLine& line) { return line.cells.size(); };
  return lines.empty() ? 0 : count(*std::ranges::min_element(lines, {}, count));
}

bool could_be_name(const std::string& cell) {
  return cell.size() <= 40 && std::ranges::count(cell, ' ') < 3;
}

/// Whether the first of `rows` is more like a header than the others are. Its label may yet prove to be a
/// class.
bool first_stands_out(const std::vector<LabelledRow>& rows) {
  constexpr size_t telling_rows = 4;

  const LabelledRow& first = rows.front();
  const std::span others = std::span(rows).subspan(1);
  if (names_texts(first.text)) return true;

  std::set<std::string> labels;
  bool have_numbers = !others.empty();
  bool are_longer = true;

  for (const LabelledRow& row : others) {
    if (row.label == first.label) continue;

    labels.insert(row.label);
    have_numbers = have_numbers && parse_number(row.label);
    are_longer = are_longer && row.text.size() > first.text.size();
  }

  if (labels.empty()) return false;
  if (have_numbers) return !parse_number(first.label);

  const bool labels_repeat = 2 * labels.size() <= others.size();
  return names_labels(first.label) ||
         (could_be_name(first.text) && others.size() >= telling_rows && (labels_repeat || are_longer));
}

/// A header recurs where files were joined, but not at once, nor among lines that are each their label's only
/// one.
bool first_recurs_like_row(TabbedLines lines) {
  if (std::ranges::count(lines, lines[0].text, &TabbedLine::text) == 1) return false;

  std::set<std::string> texts;
  std::set<std::string> starts;

  for (const TabbedLine& line : lines) {
    texts.insert(line.text);
    starts.insert(line.text.substr(0, line.text.find('\t')));
  }
  return lines[1].text == lines[0].text || texts.size() == starts.size();
}

class LabelledFinder {
 public:
  LabelledFinder(const FileContents& file, const data::CorpusOptions& options)
      : path_(file.path()), options_(options), lines_(read_tabbed_opening(file, options)), rows_(lines_) {}

  LabelledLayout find() {
    if (are_marked()) return {.columns = {.kind = LabelledColumns::Kind::marked}};

    find_header();
    if (lines_.empty()) return layout_;

    if (options_.label_column || options_.text_column) {
      choose_columns();
    } else {
      infer_columns();
    }

    if (header_ == nullptr && !options_.header) doubt_first_row();
    return layout_;
  }

 private:
  std::string place(const TabbedLine& line) const { return text(path_, ":", line.number); }

  /// Where all lines have a tab, it parts the label from the text, and any mark stays in the label.
  bool are_marked() const {
    const auto is_marked = [](const TabbedLine& line) { return marked_row(line.text).marked_labels > 0; };
    const auto is_tabbed = [](const TabbedLine& line) { return line.cells.size() > 1; };

    const bool has_columns = options_.label_column || options_.text_column || options_.header == true;
    return !has_columns && 2 * std::ranges::count_if(lines_, is_marked) > std::ssize(lines_) &&
           !std::ranges::all_of(lines_, is_tabbed);
  }

  bool wants_names() const {
    return (options_.label_column && options_.label_column->name) ||
           (options_.text_column && options_.text_column->name);
  }

  /// The first line with two cells, if they are the names of columns. Lines above it are a title.
  void find_header() {
    constexpr int64_t most_title_lines = 20;
    if (options_.header == false) return;

    const auto line =
        std::ranges::find_if(lines_, [](const TabbedLine& any) { return any.cells.size() > 1; });
    if (line == lines_.end() || line - lines_.begin() > most_title_lines) return;

    const std::vector<std::string>& names = line->cells;
    const bool is_certain =
        options_.header == true || wants_names() ||
        (std::ranges::any_of(names, names_labels) && std::ranges::any_of(names, names_texts));
    if (!is_certain && !certainly_names_labels(names[0])) return;

    header_ = &*line;
    rows_ = {line + 1, lines_.end()};

    layout_.first_row = line->end;
    layout_.header = trimmed(line->text);
    if (!is_certain) layout_.label_of_doubtful_header = names[0];
  }

  void choose_columns() {
    using enum LabelledColumns::Kind;

    const TabbedLine& first = header_ != nullptr ? *header_ : lines_.front();
    const std::vector<std::string> names = header_ != nullptr ? header_->cells : std::vector<std::string>();

    const size_t width = std::max(first.cells.size(), fewest_cells(rows_));
    if (wants_names() && width > first.cells.size()) {
      fail(place(first), ": the header names ", first.cells.size(), " columns, but the rows have ", width,
           "; choose the columns by their numbers");
    }

    const ColumnFinder find(names, width, place(first));
    const size_t label =
        options_.label_column ? find(*options_.label_column) : find(*options_.text_column) == 0;

    if (options_.text_column) {
      layout_.columns = {chosen, label, find(*options_.text_column)};
      layout_.width = header_ != nullptr ? width : most_cells();
      if (label == layout_.columns.text)
        fail(place(first), ": the label and the text are both column ", label + 1);
    } else if (label == 0 || label + 1 == width) {
      layout_.columns.kind = label == 0 ? label_first : label_last;
    } else {
      fail(place(first), ": the label is column ", label + 1, " of ", width,
           ", so set the option text_column too");
    }
  }

  /// With the empty ones at the end of the first line.
  size_t most_cells() const {
    const std::string& line = lines_.front().text;
    return lines_.front().cells.size() + line.size() - 1 - line.find_last_not_of('\t');
  }

  void infer_columns() {
    const char* remedy = "; choose the label and the text with the options label_column and text_column";

    if (header_ != nullptr && header_->cells.size() > 2) {
      fail(place(*header_), ": the header names ", header_->cells.size(), " columns", remedy);
    }

    if (header_ != nullptr && are_usual_names(header_->cells[1], header_->cells[0])) {
      layout_.columns.kind = LabelledColumns::Kind::label_last;
    } else if (header_ == nullptr || !names_labels(header_->cells[0])) {
      check_label_is_first();
    }

    const TabbedLines below_any_header = rows_.subspan(header_ == nullptr);
    if (const size_t cells = fewest_cells(below_any_header); rows_.size() > 1 && cells > 2) {
      fail(place(below_any_header[0]), ": the rows have ", cells, " columns", remedy);
    }
  }

  /// Labels repeat, and have fewer words than texts.
  void check_label_is_first() const {
    constexpr size_t telling_labels = 8;

    std::set<std::string> firsts;
    std::set<std::string> lasts;
    int64_t excess_of_words = 0;

    for (const TabbedLine& row : rows_) {
      if (row.cells.size() < 2) continue;

      firsts.insert(row.cells.front());
      lasts.insert(row.cells.back());
      excess_of_words +=
          std::ranges::count(row.cells.front(), ' ') - std::ranges::count(row.cells.back(), ' ');
    }

    const bool are_far_more = firsts.size() >= std::max(telling_labels, 4 * lasts.size());
    const bool are_far_longer = firsts.size() > 1 && excess_of_words >= 2 * std::ssize(rows_);

    if (are_far_more || (lasts.size() < firsts.size() && excess_of_words > 0) ||
        (lasts.size() == firsts.size() && are_far_longer)) {
      fail(place(rows_[0]), ": from here on there are ", firsts.size(), " different labels on ", rows_.size(),
           " lines, and ", lasts.size(), " different last cells; say which column has the label, with the ",
           "option label_column");
    }
  }

  void doubt_first_row() {
    const TabbedLine& first = lines_.front();

    if (first.cells == std::vector<std::string>{"0", "1"}) {
      fail(place(first),
           ": this line may be a row, or the numbers of the columns as pandas writes them; set ",
           "the option header to true or false");
    }

    std::vector<LabelledRow> rows;
    for (const TabbedLine& line : lines_) {
      rows.push_back(layout_.columns.row_of(line.text));
    }
    if (first_stands_out(rows) && !first_recurs_like_row(lines_)) layout_.doubtful_row = trimmed(first.text);
  }

  std::string path_;
  const data::CorpusOptions& options_;

  std::vector<TabbedLine> lines_;
  const TabbedLine* header_ = nullptr;
  TabbedLines rows_;
  LabelledLayout layout_;
};

}  // namespace

LabelledLayout find_labelled_layout(const FileContents& file, const data::CorpusOptions& options) {
  return LabelledFinder(file, options).find();
}

std::optional<std::string_view> next_text(LineReader& reader, const data::CorpusOptions& options) {
  const auto next = [&] {
    if (!options.labelled) return reader.next_passage();
    return options.multiline == true ? reader.next_record('\t') : reader.next_line();
  };

  while (const std::optional<std::string_view> text = next()) {
    reader.check_encoding(*text);
    if (!trimmed(*text).empty()) return text;
  }
  return std::nullopt;
}

}  // namespace tandem::detail
