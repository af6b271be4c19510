#pragma once

#include <atomic>

namespace tandem::detail {

/// This process's rank in its job, once it has joined one.
inline std::atomic<int> own_rank = 0;

}  // namespace tandem::detail
