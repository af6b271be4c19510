#pragma once

#include <tandem/distributed/init.h>

namespace tandem::detail {

/// Throws if a GPU is asked for and there is none.
bool uses_gpu(const dist::InitOptions& options);

/// Ranks take the machine's GPUs in turn.
Device device_for(const dist::InitOptions& options, int local_rank);

/// For the calling thread, whose first pinned allocation would otherwise open a context on GPU 0.
void select_device(Device device);

}  // namespace tandem::detail
