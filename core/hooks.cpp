#include <algorithm>
#include <atomic>
#include <utility>

#include <tandem/core/hooks.h>
#include <tandem/core/internal/hash.h>

namespace tandem {
namespace detail {
namespace {

std::atomic<uint64_t> hooks_made = 0;
std::atomic<uint64_t> marks_of_hooks = 0;

}  // namespace

struct HookEntry {
  std::shared_ptr<Hook> hook;
  uint64_t mark = 0;

  HookEntry(Hook function, bool lasts) : hook(std::make_shared<Hook>(std::move(function))) {
    if (!lasts) return;

    Hash hash;
    hash.add(++hooks_made);
    marks_of_hooks ^= mark = hash.value();
  }

  HookEntry(const HookEntry&) = delete;
  HookEntry& operator=(const HookEntry&) = delete;
  ~HookEntry() { remove(); }

  void remove() {
    hook = nullptr;
    marks_of_hooks ^= std::exchange(mark, 0);
  }
};

HookHandle Hooks::add(Hook hook, bool lasts) {
  std::erase_if(entries_, [](const auto& entry) { return !entry->hook; });
  return HookHandle(entries_.emplace_back(std::make_shared<HookEntry>(std::move(hook), lasts)));
}

bool Hooks::any_is_left() const {
  return std::ranges::any_of(entries_, [](const auto& entry) { return entry->hook != nullptr; });
}

// On copies, since a hook may add or remove hooks, itself included.
Tensor Hooks::run(const Tensor& input, Tensor value) const {
  for (const auto& entry : std::vector(entries_)) {
    const std::shared_ptr<Hook> hook = entry->hook;
    const Tensor replacement = hook ? (*hook)(input, value) : Tensor();
    if (replacement.defined()) value = replacement;
  }
  return value;
}

uint64_t Hooks::signature() {
  return marks_of_hooks;
}

}  // namespace detail

void HookHandle::remove() const {
  if (const auto entry = entry_.lock()) entry->remove();
}

}  // namespace tandem
