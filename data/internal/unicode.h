#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace tandem::detail {

struct Character {
  int32_t code;
  int64_t bytes;  ///< Negative if the text is not UTF-8 here.
};

Character first_character(std::string_view text);

/// How many bytes at the start of `text` are whole characters in UTF-8.
size_t valid_utf8_bytes(std::string_view text);

/// Appends an even number of `bytes` as UTF-8, and returns how many it took: all but the start of a surrogate
/// pair that follows other text. A lone surrogate becomes 0xFF, so it is an error only where the text is
/// checked.
size_t append_utf16(std::string& text, std::string_view bytes, std::endian order);

/// "E9"
std::string hexadecimal(char byte);

/// With control characters, and bytes that are not UTF-8, written as "\xE9".
std::string printable(std::string_view bytes);

/// The start of some bytes from a file, printable and in quotes.
std::string excerpt(std::string_view bytes);

/// Without the spaces and invisible characters at either end of valid UTF-8.
std::string_view trimmed(std::string_view text);

/// Without ASCII spaces and tabs at either end. In a list of words, any other blank may be a word.
std::string_view without_spaces(std::string_view text);

/// The one spelling (NFC) of text that can be typed in several ways.
std::string composed(std::string_view text);

/// The same text for all that differ only in case, or in a character's width or style.
std::string case_folded(std::string_view text);

}  // namespace tandem::detail
