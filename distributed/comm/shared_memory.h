#pragma once

#include <sys/statvfs.h>

#include <tandem/core/internal/fail.h>

namespace tandem::detail {

/// "/dev/shm has only 64.0 MiB free", which is what a container gets unless told otherwise. Empty if there is
/// enough for NCCL.
inline std::string shared_memory_shortage() {
  constexpr int64_t enough = 512 << 20;

  struct statvfs space = {};
  if (statvfs("/dev/shm", &space) != 0) return "";

  const auto free_bytes = static_cast<int64_t>(space.f_bavail * space.f_frsize);
  return free_bytes >= enough ? "" : text("/dev/shm has only ", bytes_text(free_bytes), " free");
}

}  // namespace tandem::detail
