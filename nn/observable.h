#pragma once

#include <tandem/core/hooks.h>
#include <tandem/nn/module.h>

namespace tandem::detail {

/// While one lives, errors on its thread name that module.
class ModuleCall {
 public:
  explicit ModuleCall(const nn::Module& module);
  ~ModuleCall();
  ModuleCall(const ModuleCall&) = delete;
  ModuleCall& operator=(const ModuleCall&) = delete;

  /// `output` after the hooks. The rerun of `recompute` calls none, and gets what they gave the first time.
  static Tensor hooked(const Hooks& hooks, const Tensor& input, Tensor output);

 private:
  const ModulePlace* outer_;
};

}  // namespace tandem::detail

namespace tandem::nn {

/// A module that takes forward hooks, and is named in the errors of its calls. All built-in layers are. For
/// one of your own, derive from this and pass its work through `observed`:
///
///   Tensor operator()(const Tensor& x) const {
///     return observed(x, [&] { return x + layer(x); });
///   }
class Observable : public Module {
 public:
  /// Calls `hook(input, output)` after each call. If it returns a tensor, that becomes the output.
  template <class Function>
  HookHandle register_forward_hook(Function hook) const {
    const auto adapted = [hook](const Tensor& input, const Tensor& output) mutable {
      return detail::result_if_any(hook, input, output);
    };
    return forward_hooks_.add(adapted, /*lasts=*/true);
  }

 protected:
  template <class Work>
  Tensor observed(const Tensor& input, const Work& work) const {
    const detail::ModuleCall call(*this);
    return detail::ModuleCall::hooked(forward_hooks_, input, work());
  }

 private:
  mutable detail::Hooks forward_hooks_;
};

}  // namespace tandem::nn
