#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include <tandem/core/device.h>
#include <tandem/core/dtype.h>
#include <tandem/core/error.h>
#include <tandem/core/shape.h>

namespace tandem::detail {

/// The shortest text that reads back as the same number.
std::string number_text(double value);

/// "1.5 GiB"
std::string bytes_text(int64_t bytes);

/// A string, number, shape, dtype or device in a message. Each call of `text` has a list of types of its own,
/// so all that depends on them is kept this small.
class TextPart {
 public:
  TextPart(const char* literal) : value_(literal), write_(write_literal) {}

  template <class T>
  requires(!std::is_convertible_v<const T&, const char*>) TextPart(const T& value)
      : value_(&value), write_(write<T>) {}

  std::string text() const { return write_(value_); }

 private:
  static std::string write_literal(const void* literal) { return static_cast<const char*>(literal); }

  template <class T>
  static std::string write(const void* address) {
    const T& value = *static_cast<const T*>(address);

    if constexpr (std::is_convertible_v<T, std::string_view>) {
      return std::string(std::string_view(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      return number_text(value);
    } else if constexpr (std::is_integral_v<T>) {
      return std::to_string(value);
    } else {
      return to_string(value);
    }
  }

  const void* value_;
  std::string (*write_)(const void* value);
};

std::string joined_parts(std::initializer_list<TextPart> parts);
[[noreturn, gnu::cold]] void fail_with_parts(std::initializer_list<TextPart> parts);

template <class... Parts>
std::string text(const Parts&... parts) {
  return joined_parts({parts...});
}

/// Throws an Error: `fail("linear: input ", x.shape(), " has ", features, " features")`.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  fail_with_parts({parts...});
}

}  // namespace tandem::detail
