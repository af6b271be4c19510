#include <atomic>

#include <tandem/core/detail/mode.h>
#include <tandem/core/internal/hash.h>

namespace tandem::detail {
namespace {

std::atomic<uint64_t> tokens_of_set_modes = 0;

uint64_t new_mode_token() {
  static std::atomic<uint64_t> issued = 0;

  Hash hash;
  hash.add(++issued);
  hash.add(0);
  return hash.value();
}

}  // namespace

void Mode::set(bool is_set) {
  if (std::exchange(is_set_, is_set) == is_set) return;

  if (token_ == 0) token_ = new_mode_token();
  tokens_of_set_modes ^= token_;
}

uint64_t Mode::signature() {
  return tokens_of_set_modes;
}

}  // namespace tandem::detail
