#pragma once

#include "models/word_models.h"
#include "plumbing/report.h"
#include "settings.h"

// All ranks make these calls together, and rank 0 prints and writes.
namespace tandem::examples {

/// Sets `tables`, and `table_checksums`: of each rank's word table as a whole, sharded or not.
void report_tables(const Layout& layout, const WordModels& models, Report& report);

/// Prints a few words, each with those whose vectors in CBOW's table point most nearly the same way.
void print_neighbours(const dist::Group& world, const WordModels& models, const data::Vocabulary& vocabulary);

/// Writes CBOW's word table.
void save_word_vectors(const Layout& layout, const WordModels& models, const data::Vocabulary& vocabulary,
                       const std::string& path, const data::SaveVectorsOptions& options = {});

/// Writes cbow.safetensors, classifier.safetensors and vectors.txt. Line i of vocabulary.txt names row i of
/// the tables, and line i of classes.txt the classifier's output i.
void save_models(const Layout& layout, const WordModels& models, const TextTask& task,
                 const SharedEmbeddingSettings& settings);

}  // namespace tandem::examples
