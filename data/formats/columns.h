#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include <tandem/data/table_options.h>

namespace tandem::detail {

/// Tells where a column stands among a file's `width` cells, from 0.
class ColumnFinder {
 public:
  /// `names` has one for each cell, or none, and must outlive this. Errors start with `place`.
  ColumnFinder(const std::vector<std::string>& names, size_t width, std::string place);

  size_t operator()(const data::Column& column) const;

 private:
  const std::vector<std::string>& names_;
  std::unordered_multimap<std::string_view, size_t> by_name_;
  size_t width_;
  std::string place_;
};

/// "'a' 'b' 'c'", or the first of many.
std::string names_text(const std::vector<std::string>& names);

}  // namespace tandem::detail
