#pragma once

#include <tandem/core/internal/allocator.h>
#include <tandem/core/internal/runtime.h>

#include "context.h"

namespace tandem::detail::cuda {

/// Records what `work` queues on the context's stream, and on the streams that it forks from there. The graph
/// keeps `borrowed`, and numbers its launches in `last_launch`.
std::unique_ptr<Graph> capture_graph(const Context& context, CachingAllocator& allocator,
                                     std::shared_ptr<void> borrowed, std::shared_ptr<uint64_t> last_launch,
                                     const std::function<void()>& work);

}  // namespace tandem::detail::cuda
