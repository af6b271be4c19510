#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::detail {

using NameFilter = std::function<bool(std::string_view lower_case_name)>;

/// What a folder holds, or a shell pattern and the folders that it matches, without hidden files. Each list
/// is in the order of the names, with "part-2" before "part-10".
struct Listing {
  std::vector<std::string> wanted;
  std::vector<std::string> others;
};

/// A path that is neither a folder nor a pattern is taken for one wanted file.
Listing list_files(const std::string& path, const NameFilter& is_wanted);

/// The files to read, which may be none. Of "a.csv" and its copy "a.csv.gz", only the first is among them.
/// Throws if there seem to be more of the same data, which would be passed over. `is_near_miss` adds such
/// names.
std::vector<std::string> find_files(const std::string& path, const NameFilter& is_wanted,
                                    const NameFilter& is_near_miss = nullptr);

}  // namespace tandem::detail
