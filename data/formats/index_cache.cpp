#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/file.h>
#include <tandem/data/formats/index_cache.h>
#include <tandem/data/formats/work_lock.h>

namespace tandem::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// A smaller file is scanned in a few milliseconds.
constexpr int64_t smallest_cached = 1 << 20;

int64_t nanoseconds(const timespec& time) {
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

struct stat status_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) fail("cannot read ", path, ": ", std::strerror(errno));
  return status;
}

/// Any program can set the time of modification back, but not the time of the last change.
std::string cache_key(std::string_view kind, const struct stat& status) {
  return text(kind, " ", status.st_size, " ", status.st_ino, " ", nanoseconds(status.st_mtim), " ",
              nanoseconds(status.st_ctim));
}

int64_t checksum(std::string_view key, const Index& index = {}) {
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(key.data()), key.size());
  if (index.empty()) return sum;
  return crc32_z(sum, reinterpret_cast<const Bytef*>(index.data()), index.size() * sizeof(int64_t));
}

std::vector<fs::path> cache_places(const std::string& path, std::string_view kind) {
  std::error_code error;
  const fs::path file = fs::canonical(path, error);
  if (error) return {};

  std::vector<fs::path> places = {file.parent_path() / ".tandem-index" /
                                  text(file.filename().string(), ".", kind, ".index")};
  const std::string name = text(file.filename().string(), "-", checksum(file.string()), ".", kind, ".index");

  if (const char* caches = std::getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/') {
    places.push_back(fs::path(caches) / "tandem" / name);
  } else if (const char* home = std::getenv("HOME"); home != nullptr && *home == '/') {
    places.push_back(fs::path(home) / ".cache/tandem" / name);
  }
  return places;
}

// A cache file holds the index, and then a checksum of the key and the index. So one that is stale, damaged
// or half written is simply not found.

std::optional<Index> read_cache(const fs::path& place, const std::string& key, int64_t largest) {
  try {
    const InputFile file(place);
    if (file.size() < int64_t{sizeof(int64_t)} || file.size() > largest) return std::nullopt;

    Index index(file.size() / sizeof(int64_t));
    file.read(index.data(), std::ssize(index) * sizeof(int64_t), 0);

    const int64_t stored = index.back();
    index.pop_back();
    if (stored == checksum(key, index)) return index;
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// The first place that can be written.
class CacheWriter {
 public:
  explicit CacheWriter(const std::vector<fs::path>& places) {
    reserve_standard_descriptors();

    for (size_t i = 0; i < places.size() && descriptor_ < 0; ++i) {
      std::error_code error;
      fs::create_directories(places[i].parent_path(), error);
      descriptor_ = open(places[i].c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
    }
  }

  ~CacheWriter() { close(descriptor_); }
  CacheWriter(const CacheWriter&) = delete;
  CacheWriter& operator=(const CacheWriter&) = delete;

  int descriptor() const { return descriptor_; }

  /// A failure costs no more than a scan in the next run.
  bool write(const std::string& key, Index index) const {
    index.push_back(checksum(key, index));
    const ssize_t bytes = std::ssize(index) * sizeof(int64_t);

    return pwrite(descriptor_, index.data(), bytes, 0) == bytes && ftruncate(descriptor_, bytes) == 0;
  }

 private:
  int descriptor_ = -1;
};

}  // namespace

Index cached_index(const std::string& path, std::string_view kind, const std::function<Index()>& build) {
  const struct stat status = status_of(path);
  if (status.st_size < smallest_cached) return build();

  const std::string key = cache_key(kind, status);
  const std::vector<fs::path> places = cache_places(path, kind);

  const auto find = [&] {
    std::optional<Index> index;
    for (size_t i = 0; i < places.size() && !index; ++i) {
      index = read_cache(places[i], key, status.st_size);
    }
    return index;
  };
  if (std::optional<Index> index = find()) return std::move(*index);

  constexpr int64_t slowest_bytes_per_second = 1 << 20;
  const CacheWriter writer(places);
  const WorkLock lock(writer.descriptor(), 10s + 1s * (status.st_size / slowest_bytes_per_second));
  if (std::optional<Index> index = find()) return std::move(*index);

  Index index = build();
  writer.write(key, index);
  return index;
}

}  // namespace tandem::detail
