#include <algorithm>

#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/formats/labelled_row.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

/// Without the spaces around it, or the quotes that a spreadsheet puts there.
std::string unquoted(std::string_view text) {
  text = trimmed(text);
  if (text.size() < 2 || text.front() != '"' || text.back() != '"') return std::string(text);

  std::string inside;
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    // A quote that is not doubled shows that the quotes are the text's own.
    if (text[at] == '"') {
      ++at;
      if (text[at] != '"' || at + 1 == text.size()) return std::string(text);
    }
    inside += text[at];
  }
  return std::string(trimmed(inside));
}

/// A tab between a spreadsheet's quotes is part of its cell.
size_t end_of_cell(std::string_view line) {
  const bool is_quoted = line.starts_with('"') && quote_end(line.substr(1), '\t') == QuoteEnd::here;
  return line.find('\t', is_quoted ? closing_quote(line) : 0);
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  constexpr size_t longest = 40;
  return name.size() <= longest && std::ranges::count(names, case_folded(name)) > 0;
}

}  // namespace

std::vector<std::string> cells_between_tabs(std::string_view line) {
  std::vector<std::string> cells;

  for (size_t end = 0; end != std::string_view::npos && cells.size() <= Cells::most;
       line.remove_prefix(end + 1)) {
    end = end_of_cell(line);
    cells.push_back(unquoted(line.substr(0, end)));
  }

  while (!cells.empty() && cells.back().empty()) {
    cells.pop_back();
  }
  return cells;
}

LabelledRow marked_row(std::string_view line) {
  constexpr std::string_view mark = "__label__";

  line = trimmed(line);
  LabelledRow row;
  size_t copied = 0;

  for (size_t at = line.find(mark); at != std::string_view::npos; at = line.find(mark, at + 1)) {
    if (at > 0 && line[at - 1] != ' ' && line[at - 1] != '\t') continue;

    const size_t end = std::min(line.find_first_of(" \t", at), line.size());
    const std::string label = composed(line.substr(at + mark.size(), end - at - mark.size()));

    row.marked_labels += row.marked_labels == 0 || label != row.label;
    row.label = label;
    row.text += line.substr(copied, at - copied);
    copied = end;
  }

  row.text = std::string(trimmed(row.text.append(line.substr(copied))));
  return row;
}

LabelledRow LabelledColumns::row_of(std::string_view line) const {
  if (kind == Kind::marked) return marked_row(line);

  if (kind == Kind::chosen) {
    std::vector<std::string> cells = cells_between_tabs(line);
    cells.resize(std::max({cells.size(), label + 1, text + 1}));
    return {composed(cells[label]), std::move(cells[text])};
  }

  if (kind == Kind::label_last) line = line.substr(0, line.find_last_not_of(" \t") + 1);

  const size_t tab = kind == Kind::label_last ? line.rfind('\t') : line.find('\t');
  std::string before = unquoted(line.substr(0, tab));
  std::string after = tab == std::string_view::npos ? "" : unquoted(line.substr(tab + 1));

  if (kind == Kind::label_last) std::swap(before, after);
  return {composed(before), std::move(after)};
}

bool certainly_names_labels(std::string_view name) {
  return is_one_of(name, {"label", "labels", "class", "category", "target"});
}

bool names_labels(std::string_view name) {
  return certainly_names_labels(name) ||
         is_one_of(name, {"sentiment", "polarity", "rating", "topic", "intent", "emotion", "tag"});
}

bool names_texts(std::string_view name) {
  return is_one_of(name, {"text", "texts", "sentence", "review", "content", "document", "message", "tweet",
                          "comment", "body", "utterance"});
}

bool are_usual_names(std::string_view of_labels, std::string_view of_texts) {
  return names_texts(of_texts) && names_labels(of_labels);
}

}  // namespace tandem::detail
