#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What a cell of a table may hold.
namespace tandem::detail {

/// A finite number, with a decimal point or a decimal comma.
std::optional<double> parse_number(std::string_view cell);

/// A finite number with this decimal mark, and perhaps the other one, spaces or apostrophes between
/// thousands.
std::optional<double> parse_grouped(std::string_view cell, char decimal_mark);

/// With either decimal mark.
bool is_written_number(std::string_view cell);

/// Written without a decimal mark or an exponent.
bool is_integer(std::string_view cell);

/// An integer, exactly. It may end in ".0", as pandas writes a column with gaps, unless it has then been
/// rounded.
std::optional<int64_t> parse_integer(std::string_view cell);

/// An integer that float32 cannot hold.
bool is_rounded_integer(std::string_view cell);

/// "NA", "null", "#N/A" and the other ways in which programs write that there is no value.
bool means_missing(std::string_view cell);

/// A number, or what is more likely a damaged one than a name.
bool looks_like_value(std::string_view cell);

/// Neither a number nor what stands in for one.
bool is_text(std::string_view cell);

}  // namespace tandem::detail
