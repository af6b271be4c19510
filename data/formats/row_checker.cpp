#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/formats/row_checker.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

void RowChecker::check(std::string_view line, const LineReader& reader) {
  const LabelledRow row = layout_.columns.row_of(line);

  if (layout_.columns.kind == LabelledColumns::Kind::marked) return check_marked(row, reader);

  check_cells(line, row, reader);
  note_if_unlike_earlier_rows(line, row);
  labels_.add(row.label, path_, reader.line());

  if (may_be_header(line, row)) {
    const bool is_first = trimmed(line) == layout_.doubtful_row;
    labels_.doubt(row.label, text(path_, ":", reader.line(), ": ", excerpt(row.label),
                                  " is the label of no other row, so ", "this line may be a header; ",
                                  is_first ? "set the option header to true or false"
                                           : "remove it, or set the option header to false"));
  } else if (options_.multiline) {
    labels_.confirm(row.label);
  } else {
    follow_quotes(line, row, reader.line());
  }
}

void RowChecker::check_marked(const LabelledRow& row, const LineReader& reader) {
  if (row.label.empty())
    reader.refuse("there is no label, such as __label__spam, for the text ", excerpt(row.text));
  if (row.marked_labels > 1)
    reader.refuse(
        "the text has several labels, but a Corpus takes one for each; keep one, or give each a line");
  if (row.text.empty()) reader.refuse("there is no text for the label ", excerpt(row.label));

  labels_.add(row.label, path_, reader.line());
  labels_.confirm(row.label);
}

void RowChecker::check_cells(std::string_view line, const LabelledRow& row, const LineReader& reader) const {
  const auto refuse = [&](const std::string& cause) {
    const bool may_be_quoted = line_of_open_quote_ || (!options_.multiline && ends_within_quotes(line, '\t'));
    reader.refuse(cause,
                  may_be_quoted ? "; if texts in quotes span lines, set the option multiline to true" : "");
  };

  if (line.find('\t') == std::string_view::npos) {
    const bool may_be_title = reader.line() == 1 && !options_.header;
    refuse(text("there is no tab between a label and a text",
                may_be_title ? "; if this is a title above a header, set the option header to true" : ""));
  }
  if (row.label.empty()) refuse(text("there is no label for the text ", excerpt(row.text)));
  if (row.text.empty()) refuse(text("there is no text for the label ", excerpt(row.label)));
  if (layout_.columns.kind != LabelledColumns::Kind::chosen) return;

  if (const size_t cells = cells_between_tabs(line).size(); cells > layout_.width) {
    refuse(text("this row has ", cells, " cells, but the table has ", layout_.width, " columns"));
  }
}

/// As the header of a joined file is, whatever its names: a new label with one word, after longer texts whose
/// labels repeat.
void RowChecker::note_if_unlike_earlier_rows(std::string_view line, const LabelledRow& row) {
  const bool is_one_word = row.text.size() <= 20 && row.text.find(' ') == std::string::npos;
  const bool have_pattern = rows_ >= 8 && rows_ >= 10 * rows_of_one_word_ && rows_ >= 4 * labels_.size();

  if (is_one_word && have_pattern && !labels_.contains(row.label)) unlike_rows_.emplace(trimmed(line));

  rows_ += 1;
  rows_of_one_word_ += is_one_word && rows_ > 1;
}

bool RowChecker::may_be_header(std::string_view line, const LabelledRow& row) const {
  if (options_.header == false) return false;

  return trimmed(line) == layout_.doubtful_row || unlike_rows_.contains(trimmed(line)) ||
         are_usual_names(row.label, row.text) || are_usual_names(row.text, row.label);
}

void RowChecker::follow_quotes(std::string_view line, const LabelledRow& row, int64_t number) {
  if (line_of_open_quote_) {
    labels_within_quote_.try_emplace(row.label, number);

    const QuoteEnd end = quote_end(line, '\t');
    if (end != QuoteEnd::later) end_quote(end == QuoteEnd::here);
    if (end != QuoteEnd::never) return;
  }

  if (ends_within_quotes(line, '\t')) line_of_open_quote_ = number;

  // A label after the open quote may be part of the text too.
  if (line_of_open_quote_ && layout_.columns.kind != LabelledColumns::Kind::label_first) {
    labels_within_quote_.try_emplace(row.label, number);
  } else {
    labels_.confirm(row.label);
  }
}

void RowChecker::end_quote(bool may_be_one_text) {
  for (const auto& [label, line] : labels_within_quote_) {
    if (may_be_one_text) {
      labels_.doubt(label,
                    text(path_, ":", line, ": ", excerpt(label), " may be a label, or part of a text in ",
                         "quotes from line ", *line_of_open_quote_,
                         "; set the option multiline to true if texts span lines, or else to false"));
    } else {
      labels_.confirm(label);
    }
  }

  labels_within_quote_.clear();
  line_of_open_quote_.reset();
}

}  // namespace tandem::detail
