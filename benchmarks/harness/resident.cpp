#include "resident.h"

#include <fstream>
#include <string>

#include <malloc.h>

#include <tandem/core/error.h>
#include <tandem/core/memory.h>

namespace tandem::bench {
namespace {

double status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");

  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return 1024 * std::stod(line.substr(field.size()));
  }
  throw Error("/proc/self/status has no " + field);
}

}  // namespace

double peak_growth(const std::function<void()>& work) {
  release_cached_memory(Device::cpu());
  malloc_trim(0);

  // This lowers the recorded peak to the present size.
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush))
    throw Error("cannot reset the peak of resident memory through /proc/self/clear_refs");

  const double before = status_bytes("VmRSS:");
  work();
  return status_bytes("VmHWM:") - before;
}

}  // namespace tandem::bench
