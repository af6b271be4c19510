#pragma once

#include <memory>
#include <string>
#include <vector>

#include <tandem/core/internal/file.h>
#include <tandem/data/internal/scratch_file.h>

namespace tandem::detail {

class Inflater;

bool is_gzip(const InputFile& file);

struct GzipPlace {
  int64_t unpacked = 0;
  int64_t packed = 0;  ///< The first byte of the file that has not been used.
  int spare_bits = 0;  ///< Those of the byte before it that have not.
};

/// The places from which a gzip file can be unpacked, some 512 KiB apart, so that reaching a byte costs the
/// same in a file of any size. Each needs the 32 KiB before it, which are kept in a scratch file.
class GzipIndex {
 public:
  /// Unpacks all of the file, which checks it.
  GzipIndex(const InputFile& file, std::shared_ptr<ScratchFile> scratch);

  /// Of the unpacked bytes.
  int64_t size() const { return size_; }

  /// Leaves `inflater` at the unpacked byte `offset`. It is replaced if it is null, or a new one is faster.
  void seek(std::unique_ptr<Inflater>& inflater, const InputFile& file, int64_t offset) const;

 private:
  struct Entry {
    GzipPlace place = {};

    // The window, packed.
    int64_t offset = 0;
    int64_t bytes = 0;
    std::string in_memory = {};  ///< If the scratch file could not take it.
  };

  void add_entry(const GzipPlace& place, const std::string& window);
  std::string window_of(const Entry& entry) const;

  std::shared_ptr<ScratchFile> scratch_;
  std::vector<Entry> entries_;
  int64_t size_ = 0;
};

}  // namespace tandem::detail
