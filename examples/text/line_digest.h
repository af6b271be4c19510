#pragma once

#include <string>
#include <string_view>

#include <zlib.h>

namespace tandem::examples {

/// A fingerprint of all lines, for a pass that reads them anyway. `data::fingerprint` reads only a sample.
class LineDigest {
 public:
  void add(std::string_view text, std::string_view label = "") {
    for (const std::string_view part : {label, std::string_view("\t"), text, std::string_view("\n")}) {
      if (!part.empty()) crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(part.data()), part.size());
    }
    ++lines_;
  }

  std::string fingerprint() const { return std::to_string(lines_) + " lines, " + std::to_string(crc_); }

 private:
  size_t lines_ = 0;
  uLong crc_ = 0;
};

}  // namespace tandem::examples
