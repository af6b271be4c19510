#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include <glob.h>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/contents.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>
#include <tandem/data/internal/passed_over.h>

namespace tandem::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool is_folder(const fs::path& path) {
  std::error_code unknown;
  return fs::is_directory(path, unknown);
}

void add_entry(const std::string& path, const NameFilter& is_wanted, Listing& listing) {
  if (!is_folder(path)) (is_wanted(lower_case_name(path)) ? listing.wanted : listing.others).push_back(path);
}

void add_entries_of(const std::string& folder, const NameFilter& is_wanted, Listing& listing) {
  std::error_code error;

  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!lower_case_name(entry->path()).starts_with('.')) add_entry(entry->path(), is_wanted, listing);
  }
  if (error) fail("cannot read ", folder, ": ", error.message());
}

Paths matches_of(const std::string& pattern) {
  const auto is_fatal = [](const char*, int error) -> int { return error != ENOENT && error != ENOTDIR; };

  glob_t found = {};
  const int status = glob(pattern.c_str(), GLOB_NOSORT, is_fatal, &found);
  Paths matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);

  if (status == GLOB_NOMATCH) fail("no file matches ", pattern);
  if (status != 0) fail("cannot read one of the folders of ", pattern);
  return matches;
}

bool hold_same_bytes(const FileContents& first, const FileContents& second) {
  constexpr int64_t piece = 1 << 20;
  if (first.size() != second.size()) return false;

  ContentsReader one(first);
  ContentsReader other(second);

  for (int64_t offset = 0; offset < first.size(); offset += piece) {
    if (one.bytes_at(offset, piece) != other.bytes_at(offset, piece)) return false;
  }
  return true;
}

/// As `gzip --keep` leaves them.
void remove_packed_copies(Paths& paths) {
  const std::set<std::string> all(paths.begin(), paths.end());

  std::erase_if(paths, [&](const std::string& path) {
    const std::string plain(without_extension(path));
    if (!lower_case_name(path).ends_with(".gz") || !all.contains(plain)) return false;

    if (hold_same_bytes(FileContents(plain), FileContents(path))) return true;
    fail(path, " is named like a copy of ", plain, ", but holds other data; remove or rename one of them");
  });
}

}  // namespace

Listing list_files(const std::string& path, const NameFilter& is_wanted) {
  std::error_code unknown;
  const bool is_pattern = path.find_first_of("*?[") != std::string::npos && !fs::exists(path, unknown);
  if (!is_pattern && !is_folder(path)) return {.wanted = {path}, .others = {}};

  Listing listing;
  for (const std::string& match : is_pattern ? matches_of(path) : Paths{path}) {
    if (is_folder(match)) {
      add_entries_of(match, is_wanted, listing);
    } else {
      add_entry(match, is_wanted, listing);
    }
  }

  for (Paths* list : {&listing.wanted, &listing.others}) {
    std::ranges::sort(*list, [](const std::string& a, const std::string& b) {
      return strverscmp(a.c_str(), b.c_str()) < 0;
    });
  }
  return listing;
}

Paths find_files(const std::string& path, const NameFilter& is_wanted, const NameFilter& is_near_miss) {
  Listing listing = list_files(path, is_wanted);

  check_nothing_passed_over(listing, is_wanted, is_near_miss);
  remove_packed_copies(listing.wanted);
  return std::move(listing.wanted);
}

}  // namespace tandem::detail
