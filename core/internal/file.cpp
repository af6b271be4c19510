#include <cerrno>
#include <cstring>
#include <filesystem>

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/file.h>

namespace tandem::detail {

namespace fs = std::filesystem;

namespace {

void check_version(const std::string& path, const FileVersion& found, const FileVersion& expected) {
  if (found.size < expected.size) {
    fail(path, " was truncated from ", expected.size, " to ", found.size, " bytes while it was in use");
  }

  if (found.size != expected.size || found.modified.tv_sec != expected.modified.tv_sec ||
      found.modified.tv_nsec != expected.modified.tv_nsec) {
    fail(path, " was changed while it was in use");
  }
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  reserve_standard_descriptors();

  // Without O_NONBLOCK, opening a pipe by mistake would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail("cannot read ", path_, ": ", std::strerror(errno));

  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("cannot read ", path_, ": it is ", S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  version_ = {status.st_size, status.st_mtim};
}

InputFile::InputFile(std::string path, const FileVersion& expected) : InputFile(std::move(path)) {
  check_version(path_, version_, expected);
}

InputFile::~InputFile() {
  close(descriptor_);
}

void InputFile::read(void* destination, int64_t bytes, int64_t offset) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(destination) + done, bytes - done, offset + done);

    if (count == 0) fail(path_, " is truncated: it ends at byte ", offset + done, ", not ", offset + bytes);
    if (count < 0 && errno != EINTR) fail("cannot read ", path_, ": ", std::strerror(errno));
    if (count > 0) done += count;
  }
}

void InputFile::check_unchanged() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail("cannot read ", path_, ": ", std::strerror(errno));
  check_version(path_, {status.st_size, status.st_mtim}, version_);
}

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);

  // Renaming would replace a device or a link itself.
  if (fs::exists(status)) {
    if (!fs::is_regular_file(status)) {
      fail("cannot write ", path, ": it is ", fs::is_directory(status) ? "a folder" : "not a regular file");
    }
    if (fs::is_symlink(path)) path_ = fs::canonical(path);
  }

  uint32_t suffix = 0;
  check(getrandom(&suffix, sizeof(suffix), 0) == sizeof(suffix));

  reserve_standard_descriptors();
  temporary_path_ = text(path_, ".partial-", suffix);
  descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  check(descriptor_ >= 0);

  if (fs::exists(status)) fs::permissions(temporary_path_, status.permissions(), error);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  unlink(temporary_path_.c_str());  // nothing is there after a commit
}

void AtomicFile::write(const void* source, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(source) + done, bytes - done);

    check(count >= 0 || errno == EINTR);
    if (count > 0) done += count;
  }
}

void AtomicFile::commit() {
  check(fsync(descriptor_) == 0);
  check(rename(temporary_path_.c_str(), path_.c_str()) == 0);
  sync_folder(fs::absolute(path_).parent_path());
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write ", path_, ": ", std::strerror(errno));
}

void sync_folder(const std::string& path) {
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int error = folder >= 0 && fsync(folder) == 0 ? 0 : errno;
  if (folder >= 0) close(folder);

  // Some file systems cannot sync a folder.
  if (error != 0 && error != EINVAL) fail("cannot write in ", path, ": ", std::strerror(error));
}

}  // namespace tandem::detail
