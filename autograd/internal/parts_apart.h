#pragma once

#include <cstdint>
#include <utility>

namespace tandem::detail {

/// While this lives, its thread runs an optimizer's rule on some parts of a parameter, which the rule has
/// said that it keeps apart. A reduction with fewer results than parts shows that it does not.
class PartsApart {
 public:
  PartsApart(const char* rule, int64_t parts)
      : rule(rule), parts(parts), outer_(std::exchange(current_, this)) {}
  ~PartsApart() { current_ = outer_; }
  PartsApart(const PartsApart&) = delete;
  PartsApart& operator=(const PartsApart&) = delete;

  static const PartsApart* current() { return current_; }

  const char* rule;
  int64_t parts;

 private:
  static inline thread_local const PartsApart* current_ = nullptr;
  const PartsApart* outer_;
};

}  // namespace tandem::detail
