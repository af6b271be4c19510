// Opens the files of a dataset, each by its format.

#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/dataset.h>
#include <tandem/data/formats/csv_options.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>
#include <tandem/data/internal/rows.h>
#include <tandem/data/internal/shards.h>

namespace tandem::data {

using namespace detail;

namespace {

using Paths = std::vector<std::string>;

std::string format_names() {
  std::string names;
  for (const FileFormat& format : file_formats()) {
    names += text(names.empty() ? "" : ", ", format.name);
  }
  return names + "; .npy, .csv, .tsv and IDX with or without .gz";
}

/// Whether a file begins as one of NumPy's, whatever its name.
bool is_from_numpy(const std::string& path) {
  const InputFile file(path);
  std::string opening(std::min<int64_t>(file.size(), 6), '\0');

  file.read(opening.data(), std::ssize(opening), 0);
  return opening == "\x93NUMPY" || opening.starts_with("PK\3\4");
}

RowFile open_file(const std::string& path, const OpenContext& context) {
  const FileFormat* format = format_of(lower_case_name(path));

  if (is_any_given(context.table)) {
    if (format == nullptr || format->open == open_csv) return open_csv(path, context);
    fail(path, ": options for tables were given, but its format is ", format->name);
  }

  if (format != nullptr) return format->open(path, context);
  if (is_from_numpy(path)) return open_npy(path, context);

  fail(path, ": its name is not that of a data file; the formats are ", format_names(),
       ". If it is a table in plain text, set the option delimiter");
}

void check_alike(const std::vector<RowFile>& files, const Paths& paths) {
  size_t named = 0;  // the first file with names

  for (size_t i = 1; i < files.size(); ++i) {
    if (files[i].fields != files[0].fields) {
      fail(paths[i], ": its rows are ", fields_text(files[i].fields), ", but those of ", paths[0], " are ",
           fields_text(files[0].fields));
    }
    if (files[named].names.empty()) named = i;

    const auto [own, other] = std::ranges::mismatch(files[i].names, files[named].names);
    if (own != files[i].names.end() && other != files[named].names.end()) {
      fail(paths[i], ": it has '", *own, "' where ", paths[named], " has '", *other, "'");
    }
  }
}

}  // namespace

Dataset open(const std::string& path) {
  return open(path, TableOptions());
}

Dataset open(const std::string& path, const TableOptions& options) {
  check_table_options(options);

  const Paths paths = find_files(path, [](std::string_view name) { return format_of(name) != nullptr; });
  if (paths.empty()) fail(path, ": it has no data files; the formats are ", format_names());

  const OpenContext context = {.table = options};
  std::vector<RowFile> files(paths.size());
  open_together(paths.size(), [&](size_t i) { files[i] = open_file(paths[i], context); });
  check_alike(files, paths);

  const RowFile all = one_after_another(std::move(files));
  if (all.rows == 0) {
    Shape shape = all.fields.front().shape;
    shape.insert(shape.begin(), 0);
    fail(path, ": it holds no rows, since its shape is ", shape);
  }
  return from_ranges(all.rows, all.fields, all.read);
}

}  // namespace tandem::data
