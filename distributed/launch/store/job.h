#pragma once

#include <string>

namespace tandem::detail {

/// Whom a store serves. This keeps out a mistaken peer, not a malicious one.
struct Job {
  std::string name;
  int ranks = 0;  ///< 0 stands for torchrun's store, which asks nobody.

  bool operator==(const Job&) const = default;
};

}  // namespace tandem::detail
