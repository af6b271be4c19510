#pragma once

#include <filesystem>

#include <unistd.h>

#include <tandem/core/internal/environment.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/launch/world.h>

#include "support/ranks.h"

namespace tandem::test {

/// Whether this run of the suite sends GPU tensors through NCCL, and not through Gloo.
inline bool uses_nccl() {
  return detail::environment_variable("TANDEM_TEST_TRANSPORT") == "nccl";
}

inline dist::InitOptions nccl_with_deadline(double seconds = 120) {
  return {.transport = dist::Transport::nccl, .deadline = seconds};
}

inline dist::InitOptions with_deadline(double seconds = 120) {
  if (uses_nccl()) return nccl_with_deadline(seconds);
  return {.transport = dist::Transport::gloo, .deadline = seconds};
}

/// Sets an environment variable for as long as it exists.
class Variable {
 public:
  Variable(const std::string& name, const std::string& value)
      : name_(name), earlier_(detail::environment_variable(name.c_str())) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  ~Variable() { earlier_.empty() ? unsetenv(name_.c_str()) : setenv(name_.c_str(), earlier_.c_str(), 1); }

 private:
  std::string name_;
  std::string earlier_;
};

/// Small whole numbers that differ by rank and position, and that every dtype but bool holds and sums
/// exactly.
inline Tensor pattern(int rank, int64_t count, DType dtype = DType::float32) {
  std::vector<int64_t> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = (i * (rank + 2) + i / 29 + rank) % 29;
  }
  return tensor(values).to(dtype);
}

inline Tensor pattern_on(const dist::Group& group, int64_t count, DType dtype = DType::float32) {
  return pattern(group.rank(), count, dtype).to(group.device());
}

/// What reducing the patterns of `ranks` ranks gives.
inline Tensor reduced_pattern(int ranks, int64_t count, DType dtype = DType::float32,
                              dist::ReduceOp op = dist::ReduceOp::sum) {
  std::vector<int64_t> result = pattern(0, count, dtype).to_vector<int64_t>();

  for (int rank = 1; rank < ranks; ++rank) {
    const std::vector<int64_t> next = pattern(rank, count, dtype).to_vector<int64_t>();

    std::transform(result.begin(), result.end(), next.begin(), result.begin(), [op](int64_t a, int64_t b) {
      return op == dist::ReduceOp::sum ? a + b : op == dist::ReduceOp::max ? std::max(a, b) : std::min(a, b);
    });
  }
  return tensor(result).to(dtype);
}

inline std::unique_ptr<detail::Graph> captured_sum(const dist::Group& group, const Tensor& values) {
  return detail::capture_with_collectives(group.device(), [&] { group.impl().start_all_reduce(values); });
}

// Flags are files, by which the ranks of one call wait for each other without a group.

inline std::filesystem::path flag_path(const std::string& name) {
  return std::filesystem::temp_directory_path() / name;
}

inline void raise_flag(const std::string& name) {
  std::filesystem::create_directory(flag_path(name));
}

inline void await_flag(const std::string& name) {
  while (!std::filesystem::exists(flag_path(name))) {
    usleep(2000);
  }
}

inline int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

/// The ranks failed, and said nothing but one error that contains `cause`.
inline void check_single_cause(const Outcome& outcome, const std::string& cause, int status = 1) {
  INFO(outcome.output);
  CHECK(outcome.status == status);
  CHECK(contains(outcome.output, cause));
  CHECK(count_of("\n" + outcome.output, "\nerror: ") == 1);
}

}  // namespace tandem::test
