#pragma once

#include <tandem/data/formats/typed_file.h>

namespace tandem::detail {

/// What the files of a table have in one column, and the dictionary for that.
struct FoundCategories {
  struct InFile {
    const TypedFile& file;
    const TextMap<ColumnTally::Category>& categories;
  };

  size_t column;
  const data::CategoryOptions& options;
  std::vector<InFile> files = {};

  Dictionary new_dictionary() const;

  /// The one that is saved as `key`, if it has an id for each.
  Dictionary checked_against(const StateDict& saved, const std::string& key) const;
};

}  // namespace tandem::detail
