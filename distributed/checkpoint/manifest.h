#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <tandem/core/error.h>
#include <tandem/core/tensor.h>

// What a checkpoint's manifest.json says. docs/checkpoint-format.md specifies it, and a release must read
// every version that an earlier one wrote.
namespace tandem::detail {

inline constexpr int checkpoint_version = 1;
inline constexpr char manifest_name[] = "manifest.json";

struct SavedTensor {
  DType dtype = DType::float32;
  Shape shape = {};

  /// One holds the tensor. Several each hold a run of its elements, in this order.
  std::vector<std::string> files = {};

  /// If these ranks had values that differ, `ranks_file` holds them as "RANK/NAME".
  std::vector<int> ranks = {};
  std::string ranks_file = {};
};

struct SavedItem {
  std::map<std::string, SavedTensor> tensors = {};
  std::map<std::string, std::string> metadata = {};
};

struct SavedFile {
  int64_t bytes = 0;
  uint32_t crc32 = 0;
};

struct Manifest {
  int64_t step = 0;
  int ranks = 1;
  std::map<std::string, SavedItem> items = {};  ///< By "GROUP/NAME".
  std::map<std::string, SavedFile> files = {};  ///< By path within the checkpoint.
};

/// Not damage: an earlier checkpoint must not be taken instead.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

/// Throws NewerFormat, or an Error that describes the damage.
Manifest read_manifest(const std::string& checkpoint);
void write_manifest(const std::string& checkpoint, const Manifest& manifest);

/// Reads all of a file.
SavedFile measure_file(const std::string& path);

/// Reads one of the manifest's files, and returns what is wrong with it, or nothing.
std::string damage_in(const std::string& checkpoint, const Manifest& manifest, const std::string& file);

}  // namespace tandem::detail
