#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include <iconv.h>
#include <utf8proc.h>

#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

const utf8proc_uint8_t* utf8_bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool is_ascii(char byte) {
  return static_cast<unsigned char>(byte) < 0x80;
}

bool is_blank(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_CF;
}

std::string mapped(std::string_view text, int options) {
  if (text.empty()) return "";

  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(utf8_bytes_of(text), std::ssize(text), &result,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  if (size < 0) fail("text: ", utf8proc_errmsg(size));

  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return {result, result + size};
}

}  // namespace

Character first_character(std::string_view text) {
  if (is_ascii(text.front())) return {text.front(), 1};

  Character first = {};
  first.bytes = utf8proc_iterate(utf8_bytes_of(text), std::ssize(text), &first.code);
  return first;
}

size_t valid_utf8_bytes(std::string_view text) {
  size_t at = 0;

  while (at < text.size()) {
    const int64_t bytes = first_character(text.substr(at)).bytes;
    if (bytes < 0) break;
    at += bytes;
  }
  return at;
}

size_t append_utf16(std::string& text, std::string_view bytes, std::endian order) {
  const size_t start = text.size();
  size_t unread = bytes.size();
  size_t room = bytes.size() / 2 * 3;
  text.resize(start + room);

  char* from = const_cast<char*>(bytes.data());
  char* to = text.data() + start;

  iconv_t converter = iconv_open("UTF-8", order == std::endian::big ? "UTF-16BE" : "UTF-16LE");
  if (converter == reinterpret_cast<iconv_t>(-1)) fail("iconv cannot read UTF-16: ", std::strerror(errno));

  while (iconv(converter, &from, &unread, &to, &room) == static_cast<size_t>(-1)) {
    const bool pair_is_cut = errno == EINVAL && unread < bytes.size();
    if (pair_is_cut) break;

    *to++ = '\xFF';
    room -= 1;
    from += 2;
    unread -= 2;
  }
  iconv_close(converter);

  text.resize(text.size() - room);
  return bytes.size() - unread;
}

std::string hexadecimal(char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {digits[byte >> 4 & 0xF], digits[byte & 0xF]};
}

std::string printable(std::string_view bytes) {
  std::string shown;

  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    const bool is_plain = next.bytes > 0 && utf8proc_category(next.code) != UTF8PROC_CATEGORY_CC;

    shown += is_plain ? std::string(bytes.substr(0, next.bytes)) : text("\\x", hexadecimal(bytes[0]));
    bytes.remove_prefix(is_plain ? next.bytes : 1);
  }
  return shown;
}

std::string excerpt(std::string_view bytes) {
  constexpr size_t longest = 60;
  return text("'", printable(bytes.substr(0, longest)), bytes.size() > longest ? "...'" : "'");
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(first_character(text).code)) {
    text.remove_prefix(first_character(text).bytes);
  }

  while (!text.empty()) {
    size_t last = text.size() - 1;
    while ((text[last] & 0xC0) == 0x80) {
      --last;
    }

    if (!is_blank(first_character(text.substr(last)).code)) break;
    text = text.substr(0, last);
  }
  return text;
}

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string composed(std::string_view text) {
  return std::all_of(text.begin(), text.end(), is_ascii) ? std::string(text) : mapped(text, 0);
}

std::string case_folded(std::string_view text) {
  if (!std::all_of(text.begin(), text.end(), is_ascii)) {
    return mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  }

  std::string folded(text);
  for (char& letter : folded) {
    letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  }
  return folded;
}

}  // namespace tandem::detail
