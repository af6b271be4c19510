#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

namespace tandem::detail {

/// A file in $TMPDIR or /tmp for what would take too much memory. It is made at the first write, and has no
/// name, so it goes with its process however that ends. Safe from several threads.
class ScratchFile {
 public:
  ScratchFile() = default;
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  /// Returns the offset of the bytes.
  int64_t append(std::string_view bytes);

  void read(void* destination, int64_t bytes, int64_t offset) const;

 private:
  void create();
  [[noreturn]] void refuse() const;

  std::mutex mutex_;
  std::string folder_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

}  // namespace tandem::detail
