#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include <tandem/data/formats/labelled_layout.h>
#include <tandem/data/formats/labels.h>

namespace tandem::detail {

/// Checks the rows of one labelled file in order, and adds their labels.
class RowChecker {
 public:
  RowChecker(const std::string& path, const data::CorpusOptions& options, const LabelledLayout& layout,
             Labels& labels)
      : path_(path), options_(options), layout_(layout), labels_(labels) {}

  /// `line` is the last that `reader` gave.
  void check(std::string_view line, const LineReader& reader);

  /// After the last line.
  void finish() { end_quote(false); }

 private:
  void check_marked(const LabelledRow& row, const LineReader& reader);
  void check_cells(std::string_view line, const LabelledRow& row, const LineReader& reader) const;
  void note_if_unlike_earlier_rows(std::string_view line, const LabelledRow& row);
  bool may_be_header(std::string_view line, const LabelledRow& row) const;

  void follow_quotes(std::string_view line, const LabelledRow& row, int64_t number);
  void end_quote(bool may_be_one_text);

  const std::string& path_;
  const data::CorpusOptions& options_;
  const LabelledLayout& layout_;
  Labels& labels_;

  int64_t rows_ = 0;
  int64_t rows_of_one_word_ = 0;
  std::set<std::string, std::less<>> unlike_rows_;

  // A quote that a line leaves open is the text's own, or else the next lines are no rows but more of that
  // text.
  std::optional<int64_t> line_of_open_quote_;
  std::map<std::string, int64_t> labels_within_quote_;  ///< With the first line of each.
};

}  // namespace tandem::detail
