#pragma once

#include "support/testing.h"

namespace tandem::test {

/// One run of a program in build/bin, as a user's shell would start it.
class Run {
 public:
  explicit Run(const std::string& command);

  int status = -1;
  std::string output;      ///< Standard output and standard error together.
  int64_t peak_bytes = 0;  ///< Resident, in the largest of its processes.
};

/// A run that must succeed, and what it wrote for `--report`.
class Reported : public Run {
 public:
  explicit Reported(const std::string& command) : Reported(command, ScratchFolder()) {}

  double operator[](const std::string& name) const;
  std::string text(const std::string& name) const;
  std::vector<int64_t> integers(const std::string& name) const;
  std::vector<double> numbers(const std::string& name) const;

 private:
  Reported(const std::string& command, const ScratchFolder& folder);

  std::string json_;
};

/// Checks that the command ends with `status`, and says `message` exactly once.
void check_refused(const std::string& command, int status, const std::string& message);

/// Checks that two safetensors files hold the same names, and values within `tolerance`.
void check_same_weights(const std::string& path, const std::string& expected_path, double tolerance);

/// Lines of label, tab, text, in which each of three labels has words of its own.
std::string three_topics(int lines);

}  // namespace tandem::test
