#pragma once

#include <cstdint>
#include <ctime>
#include <string>

// Files whose every failure is an Error with the path and the cause.
namespace tandem::detail {

/// What tells one version of a file from another.
struct FileVersion {
  int64_t size = 0;
  timespec modified = {};
};

class InputFile {
 public:
  explicit InputFile(std::string path);

  /// Opens a file again, and throws if it is no longer the version that it was.
  InputFile(std::string path, const FileVersion& expected);

  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  int64_t size() const { return version_.size; }
  const FileVersion& version() const { return version_; }

  /// Reads exactly `bytes` bytes. Safe from several threads.
  void read(void* destination, int64_t bytes, int64_t offset) const;

  /// Throws if the file was written to since it was opened. Deleting or replacing it does no harm.
  void check_unchanged() const;

 private:
  std::string path_;
  int descriptor_;
  FileVersion version_;
};

/// A file that appears under its name only when it is complete and on disk.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* source, int64_t bytes);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
};

/// Makes the folder's entries survive a power cut.
void sync_folder(const std::string& path);

}  // namespace tandem::detail
