#pragma once

#include <array>
#include <functional>

#include <tandem/autograd/record.h>

namespace tandem::detail {

class Recomputation;

/// A function of tensors, in pooled memory.
class Repeatable {
 public:
  virtual ~Repeatable() = default;
  virtual void repeat(std::span<const Tensor> arguments) const = 0;

  // NOLINTNEXTLINE(misc-new-delete-overloads): only the sized delete can find the free list
  static void* operator new(size_t bytes) { return pooled_allocate(bytes); }
  static void operator delete(void* memory, size_t bytes) { pooled_free(memory, bytes); }
};

template <class Function, size_t count>
struct RepeatableClosure final : Repeatable {
  explicit RepeatableClosure(Function given) : function(std::move(given)) {}

  void repeat(std::span<const Tensor> arguments) const override {
    [&]<size_t... i>(std::index_sequence<i...>) {
      static_cast<void>(function(arguments[i]...));
    }
    (std::make_index_sequence<count>());
  }

  Function function;
};

/// What ops save on this thread while it lives is dropped when it ends.
class FirstRun {
 public:
  FirstRun(std::unique_ptr<Repeatable> function, std::span<const Tensor> arguments);
  ~FirstRun();
  FirstRun(const FirstRun&) = delete;
  FirstRun& operator=(const FirstRun&) = delete;

 private:
  std::shared_ptr<Recomputation> recomputation_;
};

}  // namespace tandem::detail

namespace tandem {

/// Activation checkpointing: returns `function(tensors...)`, but keeps only `tensors` for backward, which
/// calls the function again for the rest. The gradients have the same bits, dropout and all.
///
///   x = recompute(block, x);
///   x = recompute([&block, mask](const Tensor& x) { return block(x, mask); }, x);
///
/// The function is copied, and a module is referred to. What it refers to must last until backward: capture
/// modules by reference, and local variables by value.
template <class Function, std::derived_from<Tensor>... Tensors>
auto recompute(Function&& function, const Tensors&... tensors) {
  using Plain = std::decay_t<Function>;
  constexpr bool is_referred_to =
      std::is_lvalue_reference_v<Function> && !std::is_copy_constructible_v<Plain>;
  using Kept =
      std::conditional_t<is_referred_to, std::reference_wrapper<std::remove_reference_t<Function>>, Plain>;

  static_assert(std::is_invocable_v<const Kept&, const Tensors&...>,
                "recompute calls the function twice with these tensors, so it may not be mutable");
  static_assert(!std::is_nothrow_invocable_v<const Kept&, const Tensors&...>,
                "recompute leaves the second call early by an exception, so it may not be noexcept");

  auto closure =
      std::make_unique<detail::RepeatableClosure<Kept, sizeof...(Tensors)>>(std::forward<Function>(function));
  const Kept& kept = closure->function;

  const detail::FirstRun run(std::move(closure), std::array<Tensor, sizeof...(Tensors)>{tensors...});
  return kept(tensors...);
}

/// True within the second call of such a function, so that it can leave out its own side effects.
bool is_recomputing();

}  // namespace tandem
