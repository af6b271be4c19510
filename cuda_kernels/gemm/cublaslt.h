#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "../context.h"
#include "problem.h"

struct cublasLtContext;

namespace tandem::detail::cuda::gemm {

/// cuBLASLt on one GPU. It asks the library's heuristic once for each kind of problem and times nothing, so
/// every run takes the same algorithm.
class CublasLt {
 public:
  explicit CublasLt(const Context& context);
  ~CublasLt();

  /// Computes a problem in one call, provided that it has no mask, and any bias has the output's dtype. If
  /// the library is missing or has no algorithm for it, queues nothing and returns false.
  bool try_multiply(const Problem& problem, bool accumulates = false);

 private:
  class Plan;
  using Key = std::array<int64_t, 17>;

  static Key key_of(const Problem& problem);
  void create_handle();

  const Context& context_;
  std::mutex mutex_;
  cublasLtContext* handle_ = nullptr;
  std::map<Key, std::unique_ptr<Plan>> plans_;
};

}  // namespace tandem::detail::cuda::gemm
