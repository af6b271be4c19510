#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <zlib.h>

#include <tandem/core/internal/file.h>
#include <tandem/data/formats/gzip.h>

namespace tandem::detail {

/// Unpacks a gzip file, which may be several gzip streams in a row.
class Inflater {
 public:
  /// From the start, or from a `place()` between blocks with its `window()`.
  explicit Inflater(const InputFile& file, const GzipPlace& place = {}, std::string_view window = {});
  ~Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  /// Unpacks up to `bytes` bytes, and returns how many. It stops at the end of a block, so there may be none.
  int64_t read_some(void* destination, int64_t bytes);
  void skip_some(int64_t bytes);

  bool is_at_end() const { return between_streams_ && place_.packed == file_.size(); }
  bool is_between_blocks() const;

  const GzipPlace& place() const { return place_; }

  /// The last 32 KiB that it unpacked, which the next blocks may refer to.
  std::string window();

 private:
  void refill();
  void end_stream();

  const InputFile& file_;
  GzipPlace place_;
  z_stream stream_ = {};
  std::vector<Bytef> input_;
  std::vector<Bytef> skipped_;

  bool began_within_stream_;
  bool between_streams_ = false;
};

}  // namespace tandem::detail
