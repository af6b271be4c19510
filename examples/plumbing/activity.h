#pragma once

#include <atomic>

namespace tandem::examples {

/// What this rank is busy with, for the message if it runs out of memory.
inline std::atomic<const char*> activity = "reading the data and making the model";

}  // namespace tandem::examples
