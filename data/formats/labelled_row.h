#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem::detail {

/// The cells between a line's tabs, without their spaces and quotes. Empty ones at the end are left out.
std::vector<std::string> cells_between_tabs(std::string_view line);

struct LabelledRow {
  std::string label;
  std::string text;
  int marked_labels = 0;
};

LabelledRow marked_row(std::string_view line);

/// Where a line's label and text stand.
struct LabelledColumns {
  enum class Kind {
    label_first,  ///< The text is the rest of the line.
    label_last,
    chosen,
    marked,  ///< As for fastText: the label is a word that starts with "__label__".
  };

  Kind kind = Kind::label_first;

  // Only if they are chosen.
  size_t label = 0;
  size_t text = 0;

  LabelledRow row_of(std::string_view line) const;
};

/// "label" or one of four other names, which need no usual name beside them to make a header.
bool certainly_names_labels(std::string_view name);

bool names_labels(std::string_view name);
bool names_texts(std::string_view name);

/// Such as "sentiment" and "review".
bool are_usual_names(std::string_view of_labels, std::string_view of_texts);

}  // namespace tandem::detail
