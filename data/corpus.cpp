#include <algorithm>

#include <tandem/data/corpus.h>
#include <tandem/data/formats/text_file.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>

namespace tandem::data {

using namespace detail;

struct Corpus::Impl {
  LabelledText in_memory;  ///< Its classes are the files' too.
  std::vector<TextFile> files;
  std::vector<int64_t> ends;  ///< For each file, the texts up to its end.
};

namespace {

bool is_text_file(std::string_view name) {
  return without_gz(name).ends_with(".txt");
}

bool is_labelled_file(std::string_view name) {
  return without_gz(name).ends_with(".tsv") || is_text_file(name);
}

bool is_csv_file(std::string_view name) {
  return unpacked_name(name).ends_with(".csv");
}

void check_corpus_options(const CorpusOptions& options) {
  if (!options.labelled &&
      (options.header || options.label_column || options.text_column || options.multiline)) {
    fail("corpus: the options header, label_column, text_column and multiline are for labelled text");
  }

  for (const std::optional<Column>& column : {options.label_column, options.text_column}) {
    if (column && column->name && options.header == false) {
      fail("corpus: the column '", *column->name, "' is chosen by name, but the option header is false");
    }
  }
}

}  // namespace

Corpus::Corpus(const std::string& path, const CorpusOptions& options) {
  check_corpus_options(options);

  const std::vector<std::string> files =
      options.labelled ? find_files(path, is_labelled_file, is_csv_file) : find_files(path, is_text_file);
  if (files.empty()) fail(path, ": it has no ", options.labelled ? ".tsv or " : "", ".txt files");

  const auto impl = std::make_shared<Impl>();
  const auto scratch = std::make_shared<ScratchFile>();
  Labels labels;

  for (const std::string& file : files) {
    impl->files.emplace_back(FileContents(file, scratch), options, labels);
  }
  for (TextFile& file : impl->files) {
    file.reconsider_header(labels);
    impl->ends.push_back((impl->ends.empty() ? 0 : impl->ends.back()) + file.size());
  }

  impl->in_memory.classes = labels.sorted();
  impl_ = impl;
}

Corpus::Corpus(LabelledText rows) {
  if (rows.labels.empty() && rows.classes.empty()) rows.labels.resize(rows.texts.size());

  if (rows.labels.size() != rows.texts.size()) {
    fail("corpus: there are ", rows.labels.size(), " labels for ", rows.texts.size(), " texts");
  }
  for (const int64_t label : rows.labels) {
    if (label < 0 || label >= std::max<int64_t>(std::ssize(rows.classes), 1)) {
      fail("corpus: the label ", label, " is out of range for ", rows.classes.size(), " classes");
    }
  }
  impl_ = std::make_shared<Impl>(Impl{.in_memory = std::move(rows)});
}

int64_t Corpus::size() const {
  return impl_->files.empty() ? std::ssize(impl_->in_memory.texts) : impl_->ends.back();
}

const std::vector<std::string>& Corpus::classes() const {
  return impl_->in_memory.classes;
}

void Corpus::read(int64_t first, int64_t count, const Visitor& visit) const {
  if (first < 0 || count < 0 || count > size() - first) {
    fail("corpus: cannot read ", count, " texts from number ", first, ", since there are ", size());
  }

  for (int64_t at = first, end = first + count; at < end;) {
    if (impl_->files.empty()) {
      visit(impl_->in_memory.texts[at], impl_->in_memory.labels[at]);
      ++at;
      continue;
    }

    const size_t index = std::ranges::upper_bound(impl_->ends, at) - impl_->ends.begin();
    const TextFile& file = impl_->files[index];
    const int64_t stop = std::min(end, impl_->ends[index]);

    file.read(at - (impl_->ends[index] - file.size()), stop - at, classes(), visit);
    at = stop;
  }
}

}  // namespace tandem::data
