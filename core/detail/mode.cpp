#include <tandem/core/detail/mode.h>
#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/step_modes.h>

namespace tandem::detail {

Mode::operator bool() const {
  if (StepModes* step = StepModes::watching()) {
    if (!copy_for_steps_) copy_for_steps_ = std::make_shared<bool>(is_set_);
    step->add(copy_for_steps_);
  }
  return is_set_ != (copy_for_steps_ && Journal::was_flipped(copy_for_steps_));
}

void Mode::set(bool is_set) {
  if (static_cast<bool>(*this) == is_set) return;

  if (Journal::any_exists()) {
    if (!copy_for_steps_) copy_for_steps_ = std::make_shared<bool>(is_set_);
    Journal::note_flip(copy_for_steps_);
    if (Journal::is_being_read()) return;
  }

  is_set_ = is_set;
  if (copy_for_steps_) *copy_for_steps_ = is_set;
}

void StepModes::add(const std::shared_ptr<bool>& mode) {
  if (known_.insert(mode.get()).second) entries_.push_back({mode, *mode, added_++});
}

uint64_t StepModes::signature() {
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.mode.use_count() == 1 && known_.erase(entry.mode.get()) > 0;
  });

  Hash hash;
  for (const Entry& entry : entries_) {
    if (*entry.mode != entry.at_first) hash.add(entry.number);
  }
  return hash.value();
}

}  // namespace tandem::detail
