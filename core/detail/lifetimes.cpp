#include <tandem/core/detail/lifetimes.h>
#include <tandem/core/internal/fail.h>

namespace tandem::detail {

void fail_moved_from() {
  fail("an object was used after it was moved from");
}

void fail_destroyed(const char* what) {
  fail(what, " no longer exists");
}

Followable& Followable::operator=(const Followable& other) {
  if (whereabouts_ && this != &other) whereabouts_->moved_to = nullptr;
  return *this;
}

Followable& Followable::operator=(Followable&& other) noexcept {
  if (this == &other) return *this;

  if (whereabouts_) whereabouts_->moved_to = nullptr;
  other.forward_followers_to(*this);
  return *this;
}

Followable::~Followable() {
  if (whereabouts_) whereabouts_->object = nullptr;
}

const std::shared_ptr<Whereabouts>& Followable::own_whereabouts() {
  if (!whereabouts_) whereabouts_ = std::make_shared<Whereabouts>(Whereabouts{this});
  return whereabouts_;
}

void Followable::forward_followers_to(Followable& other) {
  if (whereabouts_ && !whereabouts_->moved_to) whereabouts_->moved_to = other.own_whereabouts();
}

}  // namespace tandem::detail
