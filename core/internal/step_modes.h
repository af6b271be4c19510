#pragma once

#include <cstdint>
#include <memory>
#include <unordered_set>
#include <utility>
#include <vector>

namespace tandem::detail {

/// The Modes that a captured step has used.
class StepModes {
 public:
  /// While this lives, its thread runs that step.
  class Watching {
   public:
    explicit Watching(StepModes& modes) : outer_(std::exchange(watching_, &modes)) {}
    ~Watching() { watching_ = outer_; }
    Watching(const Watching&) = delete;
    Watching& operator=(const Watching&) = delete;

   private:
    StepModes* outer_;
  };

  static StepModes* watching() { return watching_; }
  void add(const std::shared_ptr<bool>& mode);

  /// Tells which of them are not as the step first found them. So finding more does not change it.
  uint64_t signature();

 private:
  struct Entry {
    std::shared_ptr<bool> mode;
    bool at_first;
    uint64_t number;
  };

  static inline thread_local StepModes* watching_ = nullptr;

  std::vector<Entry> entries_;
  std::unordered_set<const bool*> known_;
  uint64_t added_ = 0;
};

}  // namespace tandem::detail
