#pragma once

#include <span>

#include <tandem/core/internal/file.h>
#include <tandem/data/word_vectors.h>

namespace tandem::detail {

/// Writes a table's rows as they come, from the padding row on.
class VectorWriter {
 public:
  /// `table` is the shape of the whole.
  VectorWriter(const std::string& path, const data::Vocabulary& vocabulary, const Shape& table,
               const data::SaveVectorsOptions& options);

  /// Whole rows, on the CPU and contiguous.
  void write(const Tensor& rows);
  void commit();

 private:
  void append(const std::string& word, std::span<const float> vector, std::string& bytes) const;

  std::string path_;
  const data::Vocabulary& vocabulary_;
  data::VectorFormat format_;
  int64_t width_;
  int64_t words_;
  int64_t next_id_ = 0;
  std::optional<AtomicFile> file_;
};

/// Throws, in the name of `call`, unless it has a float32 row for each id. Returns the shape of the whole.
Shape check_word_table(const char* call, const data::Vocabulary& vocabulary, const Tensor& table);

}  // namespace tandem::detail
