// The standard `operator new`, except that its exception tells how much was asked for, and what for.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "activity.h"

namespace {

/// It allocates nothing itself.
class FailedAllocation : public std::bad_alloc {
 public:
  explicit FailedAllocation(size_t bytes) {
    std::snprintf(text_, sizeof text_, "asked for %zu bytes while %s", bytes,
                  tandem::examples::activity.load());
  }

  const char* what() const noexcept override { return text_; }

 private:
  char text_[128] = {};
};

}  // namespace

void* operator new(size_t bytes) {
  void* memory = std::malloc(std::max<size_t>(bytes, 1));
  if (memory == nullptr) throw FailedAllocation(bytes);
  return memory;
}
