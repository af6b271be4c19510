#pragma once

#include <memory>
#include <string>

namespace tandem::detail {

/// Where a module is in its model. It is apart from the module, which may be moved.
struct ModulePlace {
  std::string name;
  std::shared_ptr<const ModulePlace> parent;

  std::string path() const {
    const std::string above = parent ? parent->path() : "";
    return above.empty() ? name : above + "." + name;
  }
};

/// The innermost module that this thread is known to be in, or null.
inline thread_local const ModulePlace* running_module = nullptr;

/// " (in module 'blocks.0.norm')" for a message, or nothing.
inline std::string in_running_module() {
  const std::string path = running_module ? running_module->path() : "";
  return path.empty() ? "" : " (in module '" + path + "')";
}

}  // namespace tandem::detail
