#pragma once

#include <cstdlib>
#include <string>

#include <tandem/core/internal/fail.h>

namespace tandem::detail {

/// Empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// For a variable that must be 0 or 1, if it is set.
inline bool is_switched_on(const char* variable, bool by_default) {
  const std::string value = environment_variable(variable);
  if (value.empty()) return by_default;

  if (value != "0" && value != "1") fail(variable, " is '", value, "', but must be 0 or 1");
  return value == "1";
}

}  // namespace tandem::detail
