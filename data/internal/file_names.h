#pragma once

#include <string>
#include <string_view>

// The parts of a file's name. All but the first function take what that one gives.
namespace tandem::detail {

/// A file's name without its folder.
std::string lower_case_name(const std::string& path);

std::string_view without_gz(std::string_view name);

/// "csv" of "rows.csv". It is empty if there is none.
std::string_view extension_of(std::string_view name);

std::string_view without_extension(std::string_view name);

/// Without the extension of any compression, such as ".gz" or ".zst".
std::string_view unpacked_name(std::string_view name);

}  // namespace tandem::detail
