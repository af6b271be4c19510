#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace tandem::detail {

class Storage;

/// The host's side of a captured step: what it does at each launch, and the memory that the graph points at.
class Replay {
 public:
  /// While this lives, its thread's work is being captured for `replay`, which starts afresh.
  class Recording {
   public:
    explicit Recording(Replay& replay) { *(being_recorded_ = &replay) = {}; }
    ~Recording() { being_recorded_ = nullptr; }
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
  };

  static Replay* being_recorded() { return being_recorded_; }

  void add(std::function<void()> work) { host_work_.push_back(std::move(work)); }
  void run_host_work() const;

  void watch(Storage& storage) const;

  /// If so, the graph would use memory that is now another tensor's.
  bool has_lost_a_tensor() const { return *has_lost_a_tensor_; }

 private:
  static inline thread_local Replay* being_recorded_ = nullptr;

  std::vector<std::function<void()>> host_work_;
  std::shared_ptr<std::atomic<bool>> has_lost_a_tensor_ = std::make_shared<std::atomic<bool>>();
};

/// Does `work` now, or if a step is being captured, before each of its launches. It must own what it uses.
template <class Work>
void in_every_run(Work work) {
  Replay* replay = Replay::being_recorded();
  replay ? replay->add(std::move(work)) : work();
}

}  // namespace tandem::detail
