#pragma once

#include <optional>
#include <string>

#include <tandem/distributed/launch/store/socket.h>

namespace tandem::tools {

/// Catches the signals that are meant for the ranks, from now until the process ends. Those that were being
/// ignored, as under nohup, stay so.
class Signals {
 public:
  Signals();

  /// Readable when there are some.
  int descriptor() const { return caught_.descriptor(); }

  /// Those since the last call, one in each byte.
  std::string take();

  /// The latest signal taken that asks the job to end, or 0.
  int request_to_end() const { return request_to_end_; }

  bool was_interrupted_twice() const { return was_interrupted_twice_; }

 private:
  detail::Socket caught_;
  int request_to_end_ = 0;

  std::optional<detail::Deadline> first_interrupt_;
  bool was_interrupted_twice_ = false;
};

}  // namespace tandem::tools
