#include <algorithm>
#include <string_view>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>

namespace tandem::detail {
namespace {

std::vector<std::weak_ptr<Journal>>& journals_of_thread() {
  thread_local std::vector<std::weak_ptr<Journal>> journals;
  std::erase_if(journals, [](const auto& journal) { return journal.expired(); });
  return journals;
}

}  // namespace

Journal::Reading::Reading(Journal& journal, Place start) : open_(&journal), end_(journal.end()) {
  journal.is_read_ = true;
  journal.reader_ = start;
}

Journal::Reading::~Reading() {
  current_->is_read_ = false;
  current_->flips_.resize(end_.flip);
}

std::shared_ptr<Journal> Journal::for_this_thread() {
  if (current_) return current_->shared_from_this();

  auto journal = std::allocate_shared<Journal>(PooledAllocator<Journal>());
  journals_of_thread().push_back(journal);
  return journal;
}

Journal::Note Journal::read(const char* what) {
  if (reader_.note == notes_.size() || std::string_view(notes_[reader_.note].first) != what) {
    fail("recompute: the function did something else the second time: it came to ", what, " in place of ",
         reader_.note == notes_.size() ? "its end" : notes_[reader_.note].first);
  }
  return notes_[reader_.note++].second;
}

bool Journal::any_exists() {
  return current_ || !journals_of_thread().empty();
}

void Journal::note_flip(const std::shared_ptr<bool>& mode) {
  if (is_being_read()) return current_->flips_.push_back(mode);

  for (const auto& maybe : journals_of_thread()) {
    if (const auto journal = maybe.lock()) journal->flips_.push_back(mode);
  }
}

bool Journal::was_flipped(const std::shared_ptr<bool>& mode) {
  if (!is_being_read()) return false;
  return std::count(current_->flips_.begin() + current_->reader_.flip, current_->flips_.end(), mode) % 2 == 1;
}

void refuse_recomputation(const char* op) {
  if (Journal::current()) fail(op, ": it cannot run twice, so call it outside recompute");
}

}  // namespace tandem::detail
