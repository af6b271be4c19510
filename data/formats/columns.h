#pragma once

#include <string>
#include <vector>

#include <tandem/data/table_options.h>

namespace tandem::detail {

/// Where `column` stands among a file's `width` cells, from 0. `names` has one for each cell, or none. Errors
/// start with `place`.
size_t find_column(const data::Column& column, const std::vector<std::string>& names, size_t width,
                   const std::string& place);

/// "'a' 'b' 'c'", or the first of many.
std::string names_text(const std::vector<std::string>& names);

}  // namespace tandem::detail
