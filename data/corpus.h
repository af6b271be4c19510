#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <tandem/core/detail/lifetimes.h>
#include <tandem/data/table_options.h>
#include <tandem/data/text.h>

namespace tandem::data {

struct CorpusOptions {
  bool labelled = false;  ///< Each line is a label, a tab and a text, or has a "__label__" as for fastText.

  // For labelled files. What is not given is taken from the file, which is refused if it leaves that in
  // doubt.

  std::optional<bool> header = {};          ///< A line of names precedes the rows.
  std::optional<Column> label_column = {};  ///< Without `text_column`, the rest of the line is the text.
  std::optional<Column> text_column = {};
  std::optional<bool> multiline =
      {};  ///< A text in quotes may span lines, as pandas and spreadsheets write it.
};

/// Numbered texts, which stay on disk however many they are. Copies of a Corpus share their index.
class Corpus {
 public:
  /// The text lasts until the call returns. `label` is a place in `classes()`, or 0 if there are none.
  using Visitor = std::function<void(std::string_view text, int64_t label)>;

  /// The lines that are not blank, of a file, a folder or a pattern such as "books/*.txt". Without labels, a
  /// long line counts as several texts of about 2000 bytes. Everything is read once, to check and index it.
  explicit Corpus(const std::string& path, const CorpusOptions& options = {});

  /// Texts that are in memory already.
  explicit Corpus(LabelledText rows);

  int64_t size() const;
  const std::vector<std::string>& classes() const;

  /// Visits `count` texts in order. Safe from several threads.
  void read(int64_t first, int64_t count, const Visitor& visit) const;

 private:
  struct Impl;
  detail::SharedState<const Impl> impl_;
};

}  // namespace tandem::data
