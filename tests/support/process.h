#pragma once

#include <string>
#include <vector>

#include <tandem/distributed/launch/process.h>

namespace tandem::test {

struct Outcome {
  int status = 0;      ///< As a shell gives it: 128 + N after signal N.
  std::string output;  ///< Standard output and error, of the process and of those that it started.
};

/// A running program. It is killed with the object, unless it was waited for.
class Process {
 public:
  /// `arguments` begins with the program's path. `variables` are "NAME=value".
  explicit Process(const std::vector<std::string>& arguments, const std::vector<std::string>& variables = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const { return pid_; }

  /// Returns the output so far, once it holds `part` or has ended.
  const std::string& wait_for_output(const std::string& part);

  /// Returns once the process has ended, and all that it started too.
  Outcome wait();

 private:
  bool read_more();

  pid_t pid_ = 0;
  int output_ = -1;
  std::string printed_;
};

}  // namespace tandem::test
