#pragma once

#include <tandem/data/word_vectors.h>
#include <tandem/distributed/sharded_table.h>

namespace tandem::dist {

/// Collective over the table's group. As `data::save_vectors`, a few megabytes at a time. The group's first
/// rank writes, and any failure throws on all.
void save_vectors(const std::string& path, const data::Vocabulary& vocabulary, const ShardedTable& table,
                  const data::SaveVectorsOptions& options = {});

}  // namespace tandem::dist
