#pragma once

#include <tandem/data/corpus.h>
#include <tandem/data/formats/labelled_layout.h>
#include <tandem/data/formats/labels.h>
#include <tandem/data/formats/marks.h>

namespace tandem::detail {

/// One file of a Corpus.
class TextFile {
 public:
  /// Checks all of it, and adds its labels if it has any.
  TextFile(FileContents file, data::CorpusOptions options, Labels& labels);

  /// Once the labels of all files are known, which tell some headers from rows.
  void reconsider_header(Labels& labels);

  int64_t size() const { return marks_.rows(); }

  void read(int64_t first, int64_t count, const std::vector<std::string>& classes,
            const data::Corpus::Visitor& visit) const;

 private:
  void scan(Labels& labels);
  std::optional<std::string_view> next_row(LineReader& reader) const;

  FileContents file_;
  data::CorpusOptions options_;
  LabelledLayout layout_;
  Marks marks_ = Marks(0, LinePosition());
};

}  // namespace tandem::detail
