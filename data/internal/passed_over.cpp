#include <algorithm>
#include <filesystem>
#include <set>

#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/passed_over.h>

namespace tandem::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* how_to_leave_out = "name the files to read with a pattern";

bool is_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

/// "part-1" of "part-1.csv.gz". A number is no extension.
std::string stem_of(std::string_view name) {
  name = unpacked_name(name);
  return std::string(std::ranges::all_of(extension_of(name), is_digit) ? name : without_extension(name));
}

/// The same for "part-1" and "part-10".
std::string series_of(std::string_view name) {
  std::string series = stem_of(name);

  std::ranges::replace_if(series, is_digit, '0');
  series.erase(std::unique(series.begin(), series.end(), [](char a, char b) { return a == '0' && b == '0'; }),
               series.end());
  return series;
}

/// Such as "rows.csv.bak", or the "~$rows.xlsx" of an open workbook.
bool is_set_aside(const std::string& name) {
  static constexpr const char* marks[] = {".old.", ".bak.", ".backup.", ".orig."};

  const std::string dotted = "." + name + ".";
  const auto has = [&](const char* part) { return dotted.find(part) != std::string::npos; };

  return name.starts_with('.') || name.starts_with('~') || name.ends_with('~') ||
         std::ranges::any_of(marks, has);
}

bool is_of_other_data_format(std::string_view name) {
  static constexpr std::string_view extensions[] = {"parquet", "feather", "arrow",    "orc", "avro",
                                                    "npz",     "h5",      "hdf5",     "mat", "rds",
                                                    "jsonl",   "ndjson",  "tfrecord", "tab"};

  const bool is_packed_without_kind =
      unpacked_name(name) != name && extension_of(unpacked_name(name)).empty();
  return is_packed_without_kind || std::ranges::count(extensions, extension_of(unpacked_name(name))) > 0;
}

/// What the names of the files that are read say about the others.
class WantedNames {
 public:
  WantedNames(const std::vector<std::string>& paths, const NameFilter& is_wanted) : is_wanted_(is_wanted) {
    for (const std::string& path : paths) {
      const std::string name = lower_case_name(path);

      stems_.insert(fs::path(path).replace_filename(stem_of(name)));
      series_.insert(series_of(name));
      extensions_.emplace(extension_of(without_gz(name)));
    }
  }

  /// "a.xlsx", "a.csv.bz2" and "a.csv.md5" beside "a.csv".
  bool has_twin(const std::string& path) const {
    const std::string stem = stem_of(lower_case_name(path));
    const auto is_read = [&](const std::string& name) {
      return stems_.contains(fs::path(path).replace_filename(name));
    };

    return is_read(stem) || (is_wanted_(stem) && is_read(stem_of(stem)));
  }

  /// "b.csv.zst", "b.csv.part", "b.xlsx" and "part-2.dat" beside "part-1.csv".
  bool has_sibling(const std::string& name) const {
    const bool is_workbook = name.ends_with(".xlsx") || name.ends_with(".xls") || name.ends_with(".ods");
    const bool reads_tables = extensions_.contains("csv") || extensions_.contains("tsv");

    return (is_workbook && reads_tables) || is_wanted_(without_extension(name)) ||
           series_.contains(series_of(name));
  }

 private:
  const NameFilter& is_wanted_;
  std::set<fs::path> stems_;
  std::set<std::string> series_;
  std::set<std::string> extensions_;
};

}  // namespace

void check_nothing_passed_over(const Listing& listing, const NameFilter& is_wanted,
                               const NameFilter& is_near_miss) {
  const WantedNames wanted(listing.wanted, is_wanted);

  for (const std::string& path : listing.others) {
    const std::string name = lower_case_name(path);
    if (is_set_aside(name) || wanted.has_twin(path)) continue;

    if (std::error_code unknown; extension_of(name).empty() && !fs::exists(path, unknown)) {
      fail(path, " is a link to nothing, and may have led to data; mend it, or ", how_to_leave_out);
    }
    if (wanted.has_sibling(name) || is_of_other_data_format(name) || (is_near_miss && is_near_miss(name))) {
      fail(path, " seems to hold data, but would be left out, since files of its kind are not read; unpack, ",
           "convert or move it, or ", how_to_leave_out);
    }
  }
}

}  // namespace tandem::detail
