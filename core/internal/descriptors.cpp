#include <cerrno>
#include <cstdio>
#include <cstring>

#include <fcntl.h>
#include <unistd.h>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/fail.h>

namespace tandem::detail {

void reserve_standard_descriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) >= 0) continue;

    // Not /dev/null, or a write to the path /dev/stdout would seem to succeed.
    const int placeholder = open("/", O_PATH | O_CLOEXEC);
    if (placeholder > STDERR_FILENO) close(placeholder);  // another thread was quicker
  }
}

void flush_standard_output() {
  if (std::fflush(stdout) != 0) fail("cannot write to standard output: ", std::strerror(errno));
  if (std::ferror(stdout) != 0) fail("cannot write to standard output");
}

}  // namespace tandem::detail
