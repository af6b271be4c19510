#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/running_module.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/nn/observable.h>

namespace tandem::detail {

ModuleCall::ModuleCall(const nn::Module& module) : outer_(std::exchange(running_module, &*module.place_)) {}

ModuleCall::~ModuleCall() {
  running_module = outer_;
}

Tensor ModuleCall::hooked(const Hooks& hooks, const Tensor& input, Tensor output) {
  const auto [replacement, requires_grad] = Journal::once("the call of a module", [&]() -> Journal::Note {
    if (!hooks.any()) return {};

    const Tensor given = output;
    const uint64_t version = version_of(given);
    output = hooks.run(input, given);

    // Detached, since the graph owns the journal.
    if (output.is_same(given) && version_of(given) == version) return {};
    return {output.detach(), output.requires_grad()};
  });

  if (!Journal::is_being_read() || !replacement.defined()) return output;
  return requires_grad ? replacement.detach().requires_grad_() : replacement;
}

}  // namespace tandem::detail
