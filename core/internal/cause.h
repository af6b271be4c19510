#pragma once

#include <exception>
#include <string>

namespace tandem::detail {

/// `error.what()`, except that a `std::bad_alloc` is put into words, with what this process held and may
/// hold.
std::string cause_of(const std::exception& error);

}  // namespace tandem::detail
