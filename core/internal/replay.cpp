#include <algorithm>

#include <tandem/core/internal/replay.h>
#include <tandem/core/internal/storage.h>

namespace tandem::detail {

void Replay::run_host_work() const {
  for (const auto& work : host_work_) {
    work();
  }
}

void Replay::watch(Storage& storage) const {
  auto& flags = storage.raised_when_freed;
  if (storage.is_kept_for_graph() || std::ranges::count(flags, has_lost_a_tensor_) > 0) return;

  std::erase_if(flags, [](const auto& flag) { return flag.use_count() == 1; });
  flags.push_back(has_lost_a_tensor_);
}

}  // namespace tandem::detail
