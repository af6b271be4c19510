#pragma once

#include <tandem/distributed/launch/children.h>
#include <tandem/distributed/launch/rendezvous.h>

#include "run.h"

namespace tandem::tools {

/// How an attempt ended.
struct Verdict {
  detail::Failure failure = {.status = 0};
  bool is_final = false;  ///< No restart is to follow.
};

/// The launchers of a job's machines. Through the store on node 0 they start each attempt together, and agree
/// on its verdict: the first failure anywhere, or success once all have finished.
///
/// Calls throw if the store is lost, unless they say otherwise.
class Nodes {
 public:
  explicit Nodes(const RunOptions& options);

  /// Where the ranks meet.
  const detail::World& world() const { return world_; }

  /// Before the present attempt.
  int restarts() const { return attempt_; }

  std::vector<int> ranks_of(int node) const;

  /// Signs in for the first attempt that has no verdict. So a launcher that is started anew can rejoin.
  void join();

  /// Readable when all nodes have joined, and again when there is a verdict.
  int descriptor() const { return news_.socket().descriptor(); }

  /// Once it is readable. Nothing means that the ranks are to start.
  std::optional<Verdict> take_news();

  void report_success();

  /// Returns the verdict that counts, which is `own` if it came first or the store is lost.
  Verdict report_failure(Verdict own);

  // "node 1 (ranks 2 and 3)"

  std::string not_joined() { return nodes_without("joined"); }
  std::string not_finished() { return nodes_without("finished"); }

  /// Node 0 keeps the store open a little, until all have read the verdict. It does not throw.
  void leave();

 private:
  detail::Store connect() const;
  std::string key(const std::string& name) const;
  std::string nodes_without(const std::string& mark);

  /// Returns whether all nodes now have.
  bool set_mark(const std::string& mark);
  void propose(const Verdict& verdict);
  Verdict read_verdict();

  const RunOptions& options_;
  detail::World world_;
  std::unique_ptr<detail::StoreServer> server_;

  detail::Store store_;
  detail::Store news_;  ///< A connection that only waits.
  int attempt_ = 0;
};

}  // namespace tandem::tools
