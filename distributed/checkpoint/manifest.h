#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <tandem/core/error.h>
#include <tandem/core/tensor.h>

// What a checkpoint's manifest.json says. docs/checkpoint-format.md specifies it, and a release must read
// every version that an earlier one wrote.
namespace tandem::detail {

inline constexpr int checkpoint_version = 2;
inline constexpr char manifest_name[] = "manifest.json";

struct SavedTensor {
  DType dtype = DType::float32;
  Shape shape = {};

  /// One holds the tensor. Several each hold a run of its elements, in this order.
  std::vector<std::string> files = {};

  /// If these ranks had values that differ, `ranks_file` holds them as "RANK/NAME".
  std::vector<int> ranks = {};
  std::string ranks_file = {};

  // These need version 2.

  bool is_interleaved = false;  ///< File k of n holds the rows k, k + n and so on, instead of a run.
  std::optional<std::string> stored_as = {};  ///< Its name in `files`, if that is another.
};

struct SavedItem {
  std::map<std::string, SavedTensor> tensors = {};
  std::map<std::string, std::string> metadata = {};
};

struct SavedFile {
  int64_t bytes = 0;
  uint32_t crc32 = 0;

  void append(const void* source, int64_t count);
  bool operator==(const SavedFile&) const = default;
};

struct Manifest {
  int64_t step = 0;
  int ranks = 1;
  std::map<std::string, SavedItem> items = {};  ///< By "GROUP/NAME".
  std::map<std::string, SavedFile> files = {};  ///< By path within the checkpoint.
  std::map<std::string, std::string> fingerprints = {};
};

/// Not damage: an earlier checkpoint must not be taken instead.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

/// Throws NewerFormat, or an Error that describes the damage.
Manifest read_manifest(const std::string& checkpoint);

/// In the earliest version that can say it all.
void write_manifest(const std::string& checkpoint, const Manifest& manifest);

/// Reads all of a file.
SavedFile measure_file(const std::string& path);

/// Reads part `index` of `parts` equal ones of one of the manifest's files. Throws if it has another size.
SavedFile measure_part(const std::string& checkpoint, const Manifest& manifest, const std::string& file,
                       int64_t index, int64_t parts);

/// What is wrong with a file whose parts are these, or nothing.
std::string damage_in(const std::string& checkpoint, const Manifest& manifest, const std::string& file,
                      std::span<const SavedFile> parts);

/// The same after reading all of it.
std::string damage_in(const std::string& checkpoint, const Manifest& manifest, const std::string& file);

}  // namespace tandem::detail
