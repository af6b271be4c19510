#pragma once

// The switch behind NoGrad.
namespace tandem::detail {

bool is_recording();

/// Returns what it was.
bool set_recording(bool records);

}  // namespace tandem::detail
