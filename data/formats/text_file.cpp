#include <algorithm>

#include <tandem/data/formats/row_checker.h>
#include <tandem/data/formats/text_file.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

TextFile::TextFile(FileContents file, data::CorpusOptions options, Labels& labels)
    : file_(std::move(file)), options_(std::move(options)) {
  scan(labels);
}

void TextFile::reconsider_header(Labels& labels) {
  if (!layout_.label_of_doubtful_header || !labels.contains(*layout_.label_of_doubtful_header)) return;

  options_.header = false;
  scan(labels);
}

void TextFile::scan(Labels& labels) {
  if (options_.labelled) layout_ = find_labelled_layout(file_, options_);

  LineReader reader(file_, layout_.first_row);
  RowChecker checker(file_.path(), options_, layout_, labels);
  marks_ = Marks(file_.size(), layout_.first_row);

  while (const std::optional<std::string_view> line = next_row(reader)) {
    if (options_.labelled) checker.check(*line, reader);
    marks_.count_row(reader.position());
  }
  checker.finish();
}

/// Files that were joined each bring their header.
std::optional<std::string_view> TextFile::next_row(LineReader& reader) const {
  std::optional<std::string_view> line = next_text(reader, options_);

  while (line && !layout_.header.empty() && trimmed(*line) == layout_.header) {
    line = next_text(reader, options_);
  }
  return line;
}

void TextFile::read(int64_t first, int64_t count, const std::vector<std::string>& classes,
                    const data::Corpus::Visitor& visit) const {
  const Marks::Mark mark = marks_.before(first);
  LineReader reader(file_, mark.position);

  for (int64_t at = mark.row; at < first + count; ++at) {
    const std::optional<std::string_view> line = next_row(reader);
    if (!line) fail(file_.path(), " was changed while it was in use: it has lost lines");
    if (at < first) continue;

    if (options_.labelled) {
      const LabelledRow row = layout_.columns.row_of(*line);
      visit(row.text, std::ranges::lower_bound(classes, row.label) - classes.begin());
    } else {
      visit(trimmed(*line), 0);
    }
  }
}

}  // namespace tandem::detail
