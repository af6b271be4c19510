#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/data/formats/vector_writer.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

using data::VectorFormat;

void write_whole_file(const std::string& path, const std::string& bytes) {
  AtomicFile file(path);
  file.write(bytes.data(), std::ssize(bytes));
  file.commit();
}

}  // namespace

Shape check_word_table(const char* call, const data::Vocabulary& vocabulary, const Tensor& table) {
  Shape whole = whole_shape(table.shape(), owned_rows(table));

  if (table.dtype() != DType::float32 || whole.size() != 2 || whole[0] != vocabulary.size() ||
      whole[1] == 0) {
    fail(call, ": the table is ", table.dtype(), " ", whole, ", but the vocabulary needs float32 [",
         vocabulary.size(), ", width], with a row for padding");
  }
  return whole;
}

VectorWriter::VectorWriter(const std::string& path, const data::Vocabulary& vocabulary, const Shape& table,
                           const data::SaveVectorsOptions& options)
    : path_(path),
      vocabulary_(vocabulary),
      format_(options.format),
      width_(table[1]),
      words_(std::min(vocabulary.size() - 1, options.limit.value_or(INT64_MAX))) {
  if (words_ < 1)
    fail("cannot write ", path, ": there are no words, with a limit of ", options.limit.value_or(0));

  if (format_ == VectorFormat::projector) {
    std::error_code reported_by_the_file;
    std::filesystem::create_directories(path, reported_by_the_file);
  }
  file_.emplace(format_ == VectorFormat::projector ? path + "/tensors.tsv" : path);

  if (format_ == VectorFormat::word2vec_text || format_ == VectorFormat::word2vec_binary) {
    const std::string header = text(words_, " ", width_, "\n");
    file_->write(header.data(), std::ssize(header));
  }
}

void VectorWriter::write(const Tensor& rows) {
  const float* values = rows.data<float>();
  std::string bytes;

  for (int64_t first = 0; first < rows.numel(); first += width_, ++next_id_) {
    if (next_id_ > 0 && next_id_ <= words_)
      append(vocabulary_.word(next_id_), {values + first, values + first + width_}, bytes);
  }
  file_->write(bytes.data(), std::ssize(bytes));
}

void VectorWriter::append(const std::string& word, std::span<const float> vector, std::string& bytes) const {
  const bool is_projector = format_ == VectorFormat::projector;

  if (!is_projector && word.find(' ') != std::string::npos)
    fail("cannot write ", path_, ": the word ", excerpt(word),
         " has a space, which ends a word in this format");
  if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }))
    fail("cannot write ", path_, ": the vector of ", excerpt(word), " is not finite");

  if (!is_projector) bytes.append(word).push_back(' ');

  if (format_ == VectorFormat::word2vec_binary) {
    bytes.append(reinterpret_cast<const char*>(vector.data()), vector.size_bytes()).push_back('\n');
    return;
  }

  // The shortest digits may come back as another float32 by way of a double, as NumPy reads them.
  for (const float value : vector) {
    char digits[24];
    bytes.append(digits, std::to_chars(digits, std::end(digits), value, std::chars_format::general, 9).ptr);
    bytes.push_back(is_projector ? '\t' : ' ');
  }
  bytes.back() = '\n';
}

void VectorWriter::commit() {
  file_->commit();
  if (format_ != VectorFormat::projector) return;

  std::string words;
  for (int64_t id = 1; id <= words_; ++id) {
    words.append(vocabulary_.word(id)).push_back('\n');
  }
  write_whole_file(path_ + "/metadata.tsv", words);

  write_whole_file(
      path_ + "/projector_config.pbtxt",
      text("embeddings {\n  tensor_name: \"words\"\n  tensor_shape: ", words_, "\n  tensor_shape: ", width_,
           "\n  tensor_path: \"tensors.tsv\"\n  metadata_path: \"metadata.tsv\"\n}\n"));
}

}  // namespace tandem::detail
