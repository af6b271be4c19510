#pragma once

#include <string>
#include <thread>
#include <vector>

#include <tandem/distributed/launch/store/socket.h>

namespace tandem::tools {

/// Copies what the ranks print to this process's output, in whole lines that begin with "[rank 2] ". It has
/// a thread of its own, so that a slow reader delays neither signals nor the end of a failed job.
class Output {
 public:
  /// `write_error` gets the `errno` of a failure to write to standard output. Read it once this is destroyed.
  explicit Output(int& write_error) : write_error_(write_error) {}

  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  /// Copies what the pipes still hold. It does not wait for a process that keeps one open.
  ~Output();

  /// Returns the end for the rank to write to. `destination` is standard output or error.
  detail::Socket add_pipe(int rank, int destination);

  /// Once all pipes are added.
  void start();

 private:
  struct Pipe {
    detail::Socket source;
    int destination;
    std::string label;
    std::string unfinished_line;
  };

  bool copy_some(Pipe& pipe);
  void copy_rest(Pipe& pipe);
  void print(const Pipe& pipe, const std::string& lines);
  void copy_until_closed(const detail::Socket& stop);

  int& write_error_;
  std::vector<Pipe> pipes_;
  detail::Socket stop_;  ///< Closing it ends the thread.
  std::thread thread_;
};

}  // namespace tandem::tools
