#pragma once

#include <memory>
#include <utility>

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// What a function under `recompute` met that will not be the same when it runs again, such as the state of a
/// generator. The first run writes it down, and a rerun reads it back. Nested functions share one journal.
class Journal : public std::enable_shared_from_this<Journal> {
 public:
  struct Note {
    Tensor tensor = {};
    uint64_t number = 0;
  };

  /// Where a function's part begins.
  struct Place {
    size_t note, flip;
  };

  /// While this lives, its thread uses `journal`. With null, nothing of what it does is done again.
  class Open {
   public:
    explicit Open(Journal* journal) : outer_(std::exchange(current_, journal)) {}
    ~Open() { current_ = outer_; }
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;

   private:
    Journal* outer_;
  };

  /// While this lives, its thread reads `journal` from `start` on.
  class Reading {
   public:
    Reading(Journal& journal, Place start);
    ~Reading();
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;

   private:
    Open open_;
    Place end_;
  };

  static Journal* current() { return current_; }
  static bool is_being_read() { return current_ && current_->is_read_; }

  /// The current one, or else a new one.
  static std::shared_ptr<Journal> for_this_thread();

  Place end() const { return {notes_.size(), flips_.size()}; }

  /// The Note that `make` returns. A rerun gets the first run's, without the call. `what` is for an error.
  template <class Make>
  static Note once(const char* what, const Make& make) {
    Journal* journal = current_;
    if (!journal) return make();
    if (journal->is_read_) return journal->read(what);

    const Open none(nullptr);
    return journal->notes_.emplace_back(what, make()).second;
  }

  // A rerun sees each Mode as the first run did, and changes it only for itself. `mode` identifies one.

  static bool any_exists();
  static void note_flip(const std::shared_ptr<bool>& mode);
  static bool was_flipped(const std::shared_ptr<bool>& mode);

 private:
  Note read(const char* what);

  static inline thread_local Journal* current_ = nullptr;

  PooledVector<std::pair<const char*, Note>> notes_;
  PooledVector<std::shared_ptr<bool>> flips_;
  bool is_read_ = false;
  Place reader_ = {};
};

/// Throws, in the name of `op`, within a function under `recompute`.
void refuse_recomputation(const char* op);

}  // namespace tandem::detail
