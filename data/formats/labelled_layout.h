#pragma once

#include <optional>
#include <string>

#include <tandem/data/corpus.h>
#include <tandem/data/formats/labelled_row.h>
#include <tandem/data/formats/line_reader.h>

namespace tandem::detail {

/// Where the labels and texts of a file lie.
struct LabelledLayout {
  LinePosition first_row = {};
  LabelledColumns columns = {};
  size_t width = 0;  ///< The most cells in a row, if the columns are chosen.

  std::string header = {};  ///< Its line, if there is one. It is left out wherever it recurs.

  /// The label of a header such as "target", "buy now", which is a row after all if others have that label.
  std::optional<std::string> label_of_doubtful_header = {};

  /// The first row's line, if that may be a header with unusual names.
  std::string doubtful_row = {};
};

/// Looks at the file's first lines, and refuses those that `options` leave to be read in two ways.
LabelledLayout find_labelled_layout(const FileContents& file, const data::CorpusOptions& options);

/// The next line or row that is not blank, or part of a long line without a label.
std::optional<std::string_view> next_text(LineReader& reader, const data::CorpusOptions& options);

}  // namespace tandem::detail
