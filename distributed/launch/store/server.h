#pragma once

#include <string>
#include <thread>

#include <tandem/distributed/launch/store/job.h>
#include <tandem/distributed/launch/store/socket.h>

namespace tandem::detail {

/// Serves the store to one job, from a thread of its own. A client that is of another job, or sends anything
/// but well-formed requests of a bounded size, is cut off, and the others do not notice.
class StoreServer {
 public:
  StoreServer(const std::string& host, int port, const Job& job = {});
  ~StoreServer();

  int port() const { return listener_.local_port(); }

 private:
  Socket listener_;
  Socket stop_;  ///< Closing it ends the thread.
  std::thread thread_;
};

}  // namespace tandem::detail
