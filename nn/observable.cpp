#include <tandem/core/internal/running_module.h>
#include <tandem/nn/observable.h>

namespace tandem::detail {

ModuleCall::ModuleCall(const nn::Module& module) : outer_(std::exchange(running_module, &*module.place_)) {}

ModuleCall::~ModuleCall() {
  running_module = outer_;
}

}  // namespace tandem::detail
