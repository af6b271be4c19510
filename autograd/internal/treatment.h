#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <tandem/core/internal/kernels/elementwise.h>

namespace tandem::detail {

/// Something that the library does to a parameter or its gradient, in words that all ranks use alike.
struct Action {
  /// `number` is the name of the one thing about it that may change from step to step, if there is any.
  explicit Action(std::string text, const char* number = nullptr)
      : text(std::move(text)), number(number), hash(std::hash<std::string>()(this->text)) {}

  std::string text;
  const char* number;
  uint64_t hash;
};

/// What the host knows of how a parameter was updated lately. Its holders compare theirs.
struct Treatment {
  struct Entry {
    int64_t step;
    std::shared_ptr<const Action> action;
    double number;
  };

  /// Whether something was done whose effect only the parameter's values can show, and for how long to look.
  enum class Doubt { none, one_window, all_windows, always };

  void note(std::shared_ptr<const Action> action, double number = 0) {
    entries.push_back({step, std::move(action), number});
  }
  void raise(Doubt at_least) { doubt = std::max(doubt, at_least); }

  int64_t step = 0;
  PooledVector<Entry> entries;
  Doubt doubt = Doubt::one_window;

  /// Of some of its values, for the next update to make. Before then, as during backward, ranks may have
  /// perturbed theirs.
  std::optional<TensorCopy> wanted_copy = {};
};

}  // namespace tandem::detail
