#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::detail {

using Index = std::vector<int64_t>;

/// What `build` gives for the file, from a cache if it has been built since the file last changed. `kind` is
/// part of the cache's name, and stands for all else that the index depends on.
///
/// The cache lies beside the file or, if that folder is read-only, in the user's cache folder. Where neither
/// can be written, nothing is cached. Of several processes, one builds while the others wait.
Index cached_index(const std::string& path, std::string_view kind, const std::function<Index()>& build);

}  // namespace tandem::detail
