#pragma once

#include <concepts>
#include <memory>
#include <utility>

// What keeps public objects from dangling when they, or those that they refer to, are moved or destroyed.
namespace tandem::detail {

[[noreturn]] void fail_moved_from();
[[noreturn]] void fail_destroyed(const char* what);

/// The smart pointer to a public object's state. It throws for an object that was moved from.
template <class Pointer>
class Checked : public Pointer {
 public:
  Checked() = default;

  template <std::convertible_to<Pointer> Given>
  Checked(Given pointer) : Pointer(std::move(pointer)) {}

  auto& operator*() const { return *operator->(); }
  auto* operator->() const {
    if (!*this) fail_moved_from();
    return this->get();
  }
};

template <class State>
using UniqueState = Checked<std::unique_ptr<State>>;

template <class State>
using SharedState = Checked<std::shared_ptr<State>>;

class Followable;

struct Whereabouts {
  Followable* object;  ///< Null once it is destroyed.
  std::shared_ptr<Whereabouts> moved_to = {};
};

/// The base of objects that a Follower can refer to.
class Followable {
 public:
  Followable() = default;
  Followable(const Followable&) {}
  Followable(Followable&& other) noexcept { other.forward_followers_to(*this); }
  Followable& operator=(const Followable& other);
  Followable& operator=(Followable&& other) noexcept;

 protected:
  ~Followable();

 private:
  template <class>
  friend class Follower;

  const std::shared_ptr<Whereabouts>& own_whereabouts();
  void forward_followers_to(Followable& other);

  std::shared_ptr<Whereabouts> whereabouts_;  ///< Null until it is followed.
};

/// Refers to a variable, or if its value was moved out and none assigned since, to where that went.
template <class Object>
class Follower {
 public:
  explicit Follower(Object& object) : whereabouts_(static_cast<Followable&>(object).own_whereabouts()) {}

  Follower(const Follower&) = default;
  Follower& operator=(const Follower&) = default;
  Follower(Follower&& other) noexcept { *this = std::move(other); }

  Follower& operator=(Follower&& other) noexcept {
    whereabouts_ = std::move(other.whereabouts_);
    catch_up();
    return *this;
  }

  /// For a holder that is moved along with the object: the variable that they leave may get another.
  void catch_up() {
    while (whereabouts_ && whereabouts_->moved_to) {
      whereabouts_ = std::shared_ptr(whereabouts_->moved_to);
    }
  }

  /// Throws, in the words of `what`, if it was destroyed.
  Object& get(const char* what) const {
    const Whereabouts* place = &*whereabouts_;
    while (place->moved_to) {
      place = place->moved_to.get();
    }

    if (!place->object) fail_destroyed(what);
    return static_cast<Object&>(*place->object);
  }

 private:
  SharedState<Whereabouts> whereabouts_;
};

}  // namespace tandem::detail
