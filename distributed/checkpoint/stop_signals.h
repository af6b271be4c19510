#pragma once

namespace tandem::detail {

/// While one exists, SIGTERM and the first SIGINT are only noted. A second SIGINT ends the process.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  bool have_come() const;
};

}  // namespace tandem::detail
