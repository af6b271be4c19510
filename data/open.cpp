// Opens the files of a dataset, and joins their rows.

#include <algorithm>
#include <atomic>
#include <future>

#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/data/dataset.h>
#include <tandem/data/formats/csv_options.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>
#include <tandem/data/internal/rows.h>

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

/// Several at a time, since opening waits for the disk, or scans a file to index it. Each process starts at a
/// file of its own, so that ranks share the scanning.
std::vector<RowFile> open_files(const Paths& paths, const OpenContext& context) {
  constexpr size_t most_threads = 4;

  std::vector<RowFile> files(paths.size());
  std::vector<std::exception_ptr> errors(paths.size());
  const size_t start = getpid() * size_t{0x9E3779B1};
  std::atomic<size_t> claimed = 0;

  const auto open_some = [&] {
    for (size_t turn = claimed++; turn < paths.size(); turn = claimed++) {
      const size_t i = (start + turn) % paths.size();
      try {
        files[i] = open_file(paths[i], context);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };

  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(paths.size(), most_threads)) {
    helpers.push_back(std::async(std::launch::async, open_some));
  }
  open_some();
  helpers.clear();

  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return files;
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

/// The rows of several files, one after the other.
class Shards {
 public:
  Shards(const Paths& paths, const TableOptions& options) {
    std::vector<RowFile> files = open_files(paths, {.table = options});
    check_alike(files, paths);
    fields_ = files.front().fields;

    for (RowFile& file : files) {
      starts_.push_back(rows() + file.rows);
      readers_.push_back(std::move(file.read));
    }
  }

  int64_t rows() const { return starts_.back(); }
  const std::vector<Field>& fields() const { return fields_; }

  void read(int64_t first, const Batch& batch) const {
    for (int64_t done = 0; done < batch.size();) {
      const int64_t row = first + done;
      const int64_t shard = std::upper_bound(starts_.begin(), starts_.end(), row) - starts_.begin() - 1;
      const int64_t count = std::min(batch.size() - done, starts_[shard + 1] - row);

      readers_[shard](row - starts_[shard], slice_rows(batch, done, count));
      done += count;
    }
  }

 private:
  std::vector<Field> fields_;
  std::vector<int64_t> starts_ = {0};  ///< Each shard's first row, and then the end.
  std::vector<RangeReader> readers_;
};

}  // namespace

Dataset open(const std::string& path) {
  return open(path, TableOptions());
}

Dataset open(const std::string& path, const TableOptions& options) {
  check_table_options(options);

  const Paths paths = find_files(path, [](std::string_view name) { return format_of(name) != nullptr; });
  if (paths.empty()) fail(path, ": it has no data files; the formats are ", format_names());

  const auto shards = std::make_shared<const Shards>(paths, options);
  if (shards->rows() == 0) {
    Shape shape = shards->fields().front().shape;
    shape.insert(shape.begin(), 0);
    fail(path, ": it holds no rows, since its shape is ", shape);
  }
  return from_ranges(shards->rows(), shards->fields(), std::bind_front(&Shards::read, shards));
}

}  // namespace tandem::data
