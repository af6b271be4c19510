#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <vector>

#include <tandem/core/tensor.h>

namespace tandem::detail {

struct HookEntry;

/// A user's function of a gradient, or of a module's input and output. It may return a replacement.
using Hook = std::function<Tensor(const Tensor& input, const Tensor& value)>;

/// What `function` returns, or no tensor if that is void.
template <class Function, class... Arguments>
Tensor result_if_any(Function& function, const Arguments&... arguments) {
  if constexpr (std::is_void_v<decltype(function(arguments...))>) {
    function(arguments...);
    return {};
  } else {
    return function(arguments...);
  }
}

}  // namespace tandem::detail

namespace tandem {

/// A hook stays until `remove` is called, whether or not its handle is kept.
class HookHandle {
 public:
  HookHandle() = default;
  void remove() const;

  // For the library's own use.
  explicit HookHandle(std::weak_ptr<detail::HookEntry> entry) : entry_(std::move(entry)) {}

 private:
  std::weak_ptr<detail::HookEntry> entry_;
};

}  // namespace tandem

namespace tandem::detail {

class Hooks {
 public:
  /// A hook that `lasts` from step to step makes captured steps capture anew, as does its removal.
  HookHandle add(Hook hook, bool lasts);

  bool any() const { return !entries_.empty() && any_is_left(); }

  /// `value` after each hook in turn.
  Tensor run(const Tensor& input, Tensor value) const;

  /// Tells which lasting hooks the process has.
  static uint64_t signature();

 private:
  bool any_is_left() const;

  std::vector<std::shared_ptr<HookEntry>> entries_;
};

}  // namespace tandem::detail
