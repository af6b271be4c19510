// Reads a file as the manifest of a small checkpoint. Its checksum is mended first, or no change to it would
// get past that.

#include <filesystem>
#include <fstream>
#include <sstream>

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/checkpoint/item_reader.h>

#include "parsers.h"
#include "writers.h"

namespace tandem::test {
namespace {

using namespace detail;
namespace fs = std::filesystem;

constexpr std::string_view seed = R"({
"format": "tandem checkpoint", "version": 2, "step": 7, "ranks": 2, "fingerprints": {"heads": "4"},
"files": {"a": {"bytes": 1, "crc32": 2}, "b": {"bytes": 3, "crc32": 4}},
"items": {"world/model": {"metadata": {"note": "größe"}, "tensors": {
  "sliced": {"dtype": "F32", "shape": [2, 2], "files": ["a", "b"]},
  "rows": {"dtype": "F32", "shape": [4], "files": ["b", "a"], "interleaved": true, "stored_as": "sliced"},
  "own": {"dtype": "F32", "shape": [2], "files": ["a"], "ranks": [0, 1], "ranks_file": "b"}}}},
"manifest_crc32": 0})";

std::string sealed(const std::string& manifest) {
  const std::string key = "\"manifest_crc32\"";
  const size_t end = manifest.rfind(key);
  if (end == std::string::npos) return manifest;

  const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(manifest.data()), end);
  return text(manifest.substr(0, end), key, ": ", crc, "}");
}

/// Holds the files that the seed names. Its manifest is in memory, since a disk would slow the fuzzer.
class CheckpointFolder {
 public:
  CheckpointFolder() {
    const Array pair = {{2}, {1, 2}};

    fs::create_directory(path_);
    fs::create_symlink(text("/proc/self/fd/", manifest_), path_ / manifest_name);
    std::ofstream(path_ / "a") << safetensors_bytes({{"sliced", pair}, {"own", pair}});
    std::ofstream(path_ / "b") << safetensors_bytes({{"sliced", pair}, {"0/own", pair}, {"1/own", pair}});
  }

  ~CheckpointFolder() { fs::remove_all(path_); }

  std::string with_manifest(const std::string& bytes) const {
    std::ofstream(path_ / manifest_name) << bytes;
    return path_;
  }

 private:
  fs::path path_ = fs::temp_directory_path() / text("tandem-manifest-", getpid());
  int manifest_ = memfd_create("manifest", MFD_CLOEXEC);
};

void read_tensors(const std::string& checkpoint) {
  constexpr int64_t most_stored = 4;
  const Manifest manifest = read_manifest(checkpoint);

  for (const auto& entry : manifest.items) {
    ItemReader reader(checkpoint);

    for (const auto& [name, saved] : entry.second.tensors) {
      const Tensor whole = with_values(reader.whole(name, saved));
      require(whole.shape() == saved.shape && whole.dtype() == saved.dtype, "a tensor is as described");
      require(whole.numel() <= most_stored, "the files hold what the manifest claims");

      for (const int rank : saved.ranks) {
        require(rank < manifest.ranks, "a tensor's ranks are among those that wrote it");
        require(with_values(reader.of_rank(name, saved, rank)).shape() == saved.shape,
                "each rank's value is as described");
      }
    }
  }
}

void read_as_manifest(const std::string& path) {
  static const CheckpointFolder folder;

  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  const std::string checkpoint = folder.with_manifest(sealed(bytes.str()));

  try {
    read_tensors(checkpoint);
  } catch (const Error& error) {
    const std::string message = error.what();
    require(message.find(checkpoint) != std::string::npos, "this names the checkpoint: " + message);
    fail(path, ": ", message);
  }
}

}  // namespace

Parser manifest_parser() {
  return {"manifest", {std::string(seed)}, read_as_manifest};
}

}  // namespace tandem::test
