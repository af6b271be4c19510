#pragma once

#include <memory>
#include <string>

#include <tandem/core/internal/file.h>
#include <tandem/data/formats/gzip.h>

namespace tandem::detail {

/// The bytes that one version of a file holds, be it plain or packed with gzip. It does not keep the file
/// open.
class FileContents {
 public:
  /// gzip is known by its bytes rather than its name, since browsers unpack files without renaming them. The
  /// files of a dataset share their `scratch`.
  explicit FileContents(const std::string& path,
                        const std::shared_ptr<ScratchFile>& scratch = std::make_shared<ScratchFile>());

  /// For formats that may begin with any bytes, and so are never packed.
  explicit FileContents(const InputFile& plain);

  const std::string& path() const { return path_; }
  int64_t size() const { return gzip_ ? gzip_->size() : version_.size; }
  bool is_packed() const { return gzip_ != nullptr; }

  /// Throws if the file under this name is no longer this version.
  void check_unchanged() const;

 private:
  friend class ContentsReader;

  std::string path_;
  FileVersion version_;
  std::shared_ptr<const GzipIndex> gzip_;
};

/// The open file, for one thread. Reading onwards is fastest.
class ContentsReader {
 public:
  explicit ContentsReader(const FileContents& contents);
  ~ContentsReader();

  const FileContents& contents() const { return contents_; }

  /// Reads exactly `bytes` bytes.
  void read(void* destination, int64_t bytes, int64_t offset);

  /// Fewer than `bytes` where the contents end.
  std::string bytes_at(int64_t offset, int64_t bytes);

 private:
  const FileContents& contents_;
  InputFile file_;
  std::unique_ptr<Inflater> inflater_;
};

}  // namespace tandem::detail
