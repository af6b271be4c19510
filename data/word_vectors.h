#pragma once

#include <tandem/data/vocabulary.h>

// Files of word vectors. A table is float32 [vocabulary.size(), width], and its padding row is in no file.
namespace tandem::data {

enum class VectorFormat {
  word2vec_text,  ///< Also fastText's `.vec`. Nine digits keep every bit.
  word2vec_binary,
  glove,
  projector,  ///< A folder for TensorBoard.
};

struct SaveVectorsOptions {
  VectorFormat format = VectorFormat::word2vec_text;
  std::optional<int64_t> limit = {};  ///< Only so many of the first words.
};

/// The file appears whole or not at all. For a sharded table, use `dist::save_vectors`.
void save_vectors(const std::string& path, const Vocabulary& vocabulary, const Tensor& table,
                  const SaveVectorsOptions& options = {});

struct WordVectors {
  Vocabulary vocabulary;
  Tensor table;
};

struct ReadVectorsOptions {
  std::optional<int64_t> limit = {};  ///< Only so many of the first words.
};

/// The words of a file in any of the formats, which it tells by itself. Of a repeated word, the first counts.
WordVectors read_vectors(const std::string& path, const ReadVectorsOptions& options = {});

/// Overwrites the rows of the words that the file has, in any case, and returns how many words those are.
/// `table` may be on any device, or the weight of a ShardedTable. After an error it is unchanged.
int64_t load_vectors(const std::string& path, const Vocabulary& vocabulary, const Tensor& table);

}  // namespace tandem::data
