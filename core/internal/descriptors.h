#pragma once

// The standard descriptors, 0 to 2, which a program may have been started without.
namespace tandem::detail {

/// Call it before opening anything. A new file takes the lowest free number, and as 1 or 2 it would receive
/// whatever is printed. So each closed one gets a placeholder, on which reading and writing still fail.
void reserve_standard_descriptors();

/// For the end of a program. Throws unless all that it has printed to standard output has arrived.
void flush_standard_output();

}  // namespace tandem::detail
