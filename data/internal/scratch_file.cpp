#include <cerrno>
#include <cstdlib>
#include <cstring>

#include <fcntl.h>
#include <unistd.h>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/scratch_file.h>

namespace tandem::detail {

ScratchFile::~ScratchFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

int64_t ScratchFile::append(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (descriptor_ < 0) create();

  const int64_t offset = size_;
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse();

    bytes.remove_prefix(count);
    size_ += count;
  }
  return offset;
}

void ScratchFile::read(void* destination, int64_t bytes, int64_t offset) const {
  if (pread(descriptor_, destination, bytes, offset) != bytes) refuse();
}

void ScratchFile::create() {
  const char* chosen = std::getenv("TMPDIR");
  folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";

  std::string path = folder_ + "/tandem-XXXXXX";
  reserve_standard_descriptors();

  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) refuse();
  unlink(path.c_str());
}

void ScratchFile::refuse() const {
  fail("cannot use a temporary file in ", folder_, ": ", std::strerror(errno),
       "; set TMPDIR to another folder");
}

}  // namespace tandem::detail
