#pragma once

#include <utility>

namespace tandem::detail {

/// While this lives, backward passes on its thread leave their graph fit for another pass.
class KeepGraph {
 public:
  explicit KeepGraph(bool keeps) : before_(std::exchange(keeps_, keeps)) {}
  ~KeepGraph() { keeps_ = before_; }
  KeepGraph(const KeepGraph&) = delete;
  KeepGraph& operator=(const KeepGraph&) = delete;

  static bool is_on() { return keeps_; }

 private:
  static inline thread_local bool keeps_ = false;
  bool before_;
};

}  // namespace tandem::detail
