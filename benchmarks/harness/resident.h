#pragma once

#include <functional>

namespace tandem::bench {

/// By how many bytes the process's resident memory peaks above its start while `work` runs, as the kernel
/// counts it. Memory that allocators have cached is given back first.
double peak_growth(const std::function<void()>& work);

}  // namespace tandem::bench
