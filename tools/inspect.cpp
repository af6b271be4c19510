#include "inspect.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <set>

#include <tandem/core/internal/safetensors_header.h>
#include <tandem/data/formats/columns.h>
#include <tandem/data/formats/csv_layout.h>
#include <tandem/data/formats/csv_options.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>
#include <tandem/data/internal/unicode.h>
#include <tandem/data/loader.h>
#include <tandem/distributed/checkpoint/folder.h>
#include <tandem/distributed/checkpoint/item_reader.h>
#include <tandem/distributed/checkpoint/manifest.h>

namespace tandem::tools {
namespace {

using namespace detail;
using Paths = std::vector<std::string>;

/// Names come from files, and must not drive the terminal.
template <class... Parts>
void print(const Parts&... parts) {
  std::puts(printable(text(parts...)).c_str());
}

std::string counted(int64_t count, const std::string& thing) {
  return text(count, " ", thing, count == 1 ? "" : "s");
}

int64_t elements_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

template <RowFile (*open)(const std::string&, const OpenContext&)>
bool is_opened_by(const std::string& path) {
  const FileFormat* format = format_of(lower_case_name(path));
  return format != nullptr && format->open == open;
}

class Table {
 public:
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }

  void add_tensor(const std::string& name, const std::string& dtype, const Shape& shape,
                  int64_t element_bytes, const std::string& remark = "") {
    add({name, dtype, to_string(shape), bytes_text(elements_of(shape) * element_bytes), remark});
  }

  void print() const {
    std::vector<size_t> widths;
    for (const std::vector<std::string>& row : rows_) {
      widths.resize(std::max(widths.size(), row.size()));
      std::transform(row.begin(), row.end(), widths.begin(), widths.begin(),
                     [](const std::string& cell, size_t width) { return std::max(cell.size(), width); });
    }

    for (const std::vector<std::string>& row : rows_) {
      std::string line;
      for (size_t i = 0; i < row.size(); ++i) {
        line += text("  ", row[i], std::string(widths[i] - row[i].size(), ' '));
      }
      tools::print(line.substr(0, line.find_last_not_of(' ') + 1));
    }
  }

 private:
  std::vector<std::vector<std::string>> rows_;
};

void print_metadata(const std::string& prefix, const std::map<std::string, std::string>& metadata) {
  for (const auto& [key, value] : metadata) {
    print("  ", prefix, key, " = ", excerpt(value));
  }
}

void show_weights(const std::string& path, bool verify) {
  const InputFile file(path);
  const SafetensorsHeader header = read_safetensors_header(file);

  Table table;
  int64_t elements = 0;

  for (const auto& [name, stored] : header.tensors) {
    const std::string read_as = to_string(stored.type.dtype());
    table.add_tensor(name, to_string(stored.type), stored.shape, stored.type.bytes,
                     to_string(stored.type) == read_as ? "" : "read as " + read_as);
    elements += elements_of(stored.shape);
    if (verify) read_tensor(file, stored.offset, stored.type, stored.shape);
  }
  for (const auto& [name, stored_as] : header.aliases) {
    table.add({name, "", "", "", "tied to " + stored_as});
  }

  print(path, ": ", counted(std::ssize(header.tensors), "tensor"), ", ", counted(elements, "element"), ", ",
        bytes_text(file.size()));
  table.print();
  print_metadata("", header.metadata);
}

/// What was guessed about a table, so that a wrong guess can be seen.
void print_layout(const std::string& path, const data::TableOptions& options) {
  const CsvLayout layout = find_layout(FileContents(path), options);

  print("  rows start on line ", layout.first_row.line, ", with ",
        layout.delimiter == '\t' ? "tabs" : excerpt({&layout.delimiter, 1}), " between cells");
  print("  column names: ", names_text(layout.names));
}

/// Different ids would load as the same number.
void point_out_rounding(const Paths& files, const data::TableOptions& options) {
  std::set<size_t> told;

  for (const std::string& file : files) {
    if (!is_any_given(options) && !is_opened_by<open_csv>(file)) continue;

    const std::vector<std::string> remarks = rounded_integers(file, options);
    for (size_t column = 0; column < remarks.size(); ++column) {
      if (remarks[column].empty() || !told.insert(column).second) continue;
      print("  warning: ", remarks[column],
            ", which float32 rounds; if these are ids, read them exactly with ",
            "data::integers or data::categories in a data::Table");
    }
  }
}

void show_dataset(const InspectOptions& options) {
  const data::Dataset dataset = data::open(options.path, options.table);
  const Paths files = find_files(options.path, format_of);

  int64_t bytes = 0;
  for (const std::string& file : files) {
    bytes += InputFile(file).size();
  }
  print(options.path, ": a dataset of ", counted(dataset.size(), "row"), " in ",
        counted(std::ssize(files), "file"), ", ", bytes_text(bytes));

  Table table;
  int64_t row_bytes = 0;

  for (int index = 0; const data::Field& field : dataset.fields()) {
    Shape shape = field.shape;
    shape.insert(shape.begin(), dataset.size());

    table.add_tensor(text("field ", index++), to_string(field.dtype), shape, size_of(field.dtype));
    row_bytes += elements_of(field.shape) * size_of(field.dtype);
  }
  table.print();
  if (is_any_given(options.table) || is_opened_by<open_csv>(files.front()))
    print_layout(files.front(), options.table);
  point_out_rounding(files, options.table);
  if (!options.verify) return;

  data::Loader loader(dataset,
                      {.batch_size = 1 + (1 << 20) / row_bytes, .shuffle = false, .memory_budget = 64 << 20});
  int64_t rows = 0;
  for (const data::Batch& batch : loader) {
    rows += batch.size();
  }
  print("  read ", counted(rows, "row"), " without a fault");
}

/// Such files may be weights, or the shards of a dataset.
void show_safetensors(const InspectOptions& options, const Paths& files) {
  if (files.size() == 1) return show_weights(files.front(), options.verify);

  try {
    data::open(options.path);
  } catch (const Error& error) {
    for (const std::string& file : files) {
      show_weights(file, options.verify);
    }
    return print("These files are not one dataset: ", error.what());
  }
  show_dataset(options);
}

std::string remark_on(const SavedTensor& saved) {
  if (saved.is_interleaved) return text("rows sharded over ", saved.files.size(), " files");
  return saved.ranks.empty() ? "" : "differs between ranks";
}

/// Prints any damage, and returns whether there was none.
bool check_files(const std::string& path, const Manifest& manifest, bool verify) {
  bool is_whole = true;
  const auto note = [&](const std::string& damage) {
    if (!damage.empty()) print("  damaged: ", damage);
    is_whole = is_whole && damage.empty();
  };

  for (const auto& [name, file] : manifest.files) {
    std::error_code error;
    const auto bytes = static_cast<int64_t>(std::filesystem::file_size(text(path, "/", name), error));
    if (verify || bytes != file.bytes) note(damage_in(path, manifest, name));
  }

  for (const auto& [name, item] : manifest.items) {
    if (is_whole) note(damage_in_headers(path, item));
  }
  return is_whole;
}

bool verify_earlier(const std::string& path) {
  try {
    return check_files(path, read_manifest(path), true);
  } catch (const Error& error) {
    print("  damaged: ", error.what());
    return false;
  }
}

/// Returns whether no damage was found.
bool show_checkpoint(const std::string& path, bool verify) {
  const Manifest manifest = read_manifest(path);

  int64_t bytes = 0;
  for (const auto& [name, file] : manifest.files) {
    bytes += file.bytes;
  }
  print(path, ": a checkpoint of step ", manifest.step, " from ", counted(manifest.ranks, "rank"), ", ",
        counted(std::ssize(manifest.files), "file"), ", ", bytes_text(bytes));

  for (const auto& [item_name, item] : manifest.items) {
    Table table;
    for (const auto& [name, saved] : item.tensors) {
      table.add_tensor("  " + name, to_string(saved.dtype), saved.shape, size_of(saved.dtype),
                       remark_on(saved));
    }

    print("  ", item_name);
    table.print();
    print_metadata("  ", item.metadata);
  }
  print_metadata("fingerprint ", manifest.fingerprints);

  const bool is_whole = check_files(path, manifest, verify);
  if (verify && is_whole) print("  every checksum is right");
  return is_whole;
}

bool show_run(const InspectOptions& options, const Paths& checkpoints) {
  for (const std::string& path : list_damaged(options.path)) {
    print(path, ": set aside as damaged");
  }

  bool are_whole = true;
  for (size_t i = checkpoints.size() - 1; i > 0; --i) {
    print(checkpoints[i], ": an earlier checkpoint");
    if (options.verify) are_whole &= verify_earlier(checkpoints[i]);
  }
  return show_checkpoint(checkpoints.front(), options.verify) && are_whole;
}

}  // namespace

int inspect(const InspectOptions& options) {
  std::error_code unknown;
  const bool is_folder = std::filesystem::is_directory(options.path, unknown);

  const Paths checkpoints = is_folder ? list_checkpoints(options.path) : Paths();
  if (!checkpoints.empty()) return show_run(options, checkpoints) ? 0 : 1;

  const Paths files = list_files(options.path, format_of).wanted;

  if (!files.empty() && !is_any_given(options.table) &&
      std::ranges::all_of(files, is_opened_by<open_safetensors>)) {
    show_safetensors(options, files);
  } else {
    show_dataset(options);
  }
  return 0;
}

}  // namespace tandem::tools
