#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tandem/core/internal/stored_type.h>
#include <tandem/data/dataset.h>
#include <tandem/data/formats/contents.h>
#include <tandem/data/table_options.h>

namespace tandem::detail {

/// One file of a dataset, as numbered rows. A dataset may have many thousands, so making one should read
/// little more than a header or an index, and it keeps no descriptor open. Every error names the file.
struct RowFile {
  int64_t rows = 0;
  std::vector<data::Field> fields;

  /// Called from several threads at once, for any range of at least one row: mostly of 100 KB to 4 MB. A file
  /// that cannot seek by row starts from the nearest mark of its index.
  data::RangeReader read;

  /// Of its columns or tensors, if it has any. Shards must agree on them.
  std::vector<std::string> names = {};
};

/// What the files of one dataset share.
struct OpenContext {
  data::TableOptions table = {};
  std::shared_ptr<ScratchFile> scratch = std::make_shared<ScratchFile>();
};

struct FileFormat {
  std::string_view name;  ///< For messages, such as ".npy".

  /// `file_name` has no folder, and is in lower case.
  bool (*matches)(std::string_view file_name);
  RowFile (*open)(const std::string& path, const OpenContext& context);
};

/// The formats that `data::open` reads. The first that matches a file's name is taken.
std::span<const FileFormat> file_formats();

/// Null if none matches.
const FileFormat* format_of(std::string_view file_name);

/// Numbers that lie packed in a file. The first dimension counts the rows.
struct StoredArray {
  int64_t offset = 0;
  StoredType type;
  Shape shape;
  bool column_major = false;
};

/// Throws unless the array ends just where its file does.
void check_fills_file(const StoredArray& array, int64_t file_bytes, const std::string& path);

/// Fills a contiguous CPU tensor of the type's dtype with the numbers that start at `offset`.
void read_elements(const Tensor& destination, ContentsReader& reader, int64_t offset, StoredType type);

/// The rows of an array, as one field. The caller has checked that `file` is large enough to hold it.
RowFile array_rows(const FileContents& file, const StoredArray& array);

/// The fields of some files or arrays that have the same number of rows, side by side.
RowFile side_by_side(std::vector<RowFile> parts);

}  // namespace tandem::detail
