#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/host/segment.h>

namespace tandem::detail {
namespace {

/// In another container, the same path may lead to another process's file. So an address says which is meant.
std::string address_of_file(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? text(path, " ", status.st_dev, " ", status.st_ino) : "";
}

/// To pass the limit would raise SIGXFSZ.
bool may_have_file_of(size_t bytes) {
  rlimit limit = {};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

}  // namespace

Segment::~Segment() {
  withdraw();
  if (data_) munmap(data_, bytes_);
}

std::string Segment::create(size_t bytes) {
  if (!may_have_file_of(bytes)) return "";
  file_ = memfd_create("tandem-ranks", MFD_CLOEXEC);

  // A page that was not reserved could turn out to be missing at its first use, which is a SIGBUS.
  if (file_ < 0 || posix_fallocate(file_, 0, static_cast<off_t>(bytes)) != 0) return "";

  map(bytes);
  return address_of_file(text("/proc/", getpid(), "/fd/", file_));
}

void Segment::open(const std::string& address, size_t bytes) {
  const std::string path = address.substr(0, address.find(' '));
  if (address.empty() || address_of_file(path) != address) return;

  file_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file_ >= 0) map(bytes);
}

void Segment::withdraw() {
  if (file_ >= 0) close(std::exchange(file_, -1));
}

void Segment::map(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (memory == MAP_FAILED) return;

  data_ = static_cast<std::byte*>(memory);
  bytes_ = bytes;
}

}  // namespace tandem::detail
