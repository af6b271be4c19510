#pragma once

#include "nodes.h"
#include "output.h"
#include "signals.h"

namespace tandem::tools {

/// One run of the job, as this node sees it. Once it is destroyed, no rank is left and their output is
/// copied.
class Attempt {
 public:
  /// `write_error` is that of its Output.
  Attempt(const RunOptions& options, std::string program, Nodes& nodes, Signals& signals, int& write_error)
      : options_(options),
        program_(std::move(program)),
        nodes_(nodes),
        signals_(signals),
        output_(write_error) {}

  Verdict run();

 private:
  enum class Phase { gathering, running, finished };

  Verdict watch();
  bool wait_for_news();
  void start_ranks();
  std::vector<std::string> variables_for(int rank) const;

  std::optional<detail::Failure> pass_on_signals();
  std::optional<detail::Failure> find_overdue();
  Verdict end_for(detail::Failure failure);

  const RunOptions& options_;
  const std::string program_;
  Nodes& nodes_;
  Signals& signals_;

  Output output_;
  detail::Children ranks_;
  Phase phase_ = Phase::gathering;

  // How long each of these states may last.

  detail::Deadline while_gathering_{options_.deadline};
  detail::Deadline while_rank_is_stopped_{options_.deadline};
  detail::Deadline after_rank_zero_{options_.deadline};
};

}  // namespace tandem::tools
