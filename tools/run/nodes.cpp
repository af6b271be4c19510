#include "nodes.h"

#include <numeric>
#include <sstream>
#include <thread>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/host_names.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::tools {

using namespace detail;

namespace {

constexpr int default_port = 29500;
constexpr double longest_silence = 30;
constexpr double seconds_to_leave = 2;

World world_for(const RunOptions& options) {
  World world = {.size = options.nodes * options.ranks_per_node, .port = options.master_port};

  if (options.nodes == 1) {
    world.host = loopback;
    world.job = new_job_name();
    return world;
  }

  world.host = find_host(options.master_address, Deadline(options.deadline));
  world.spans_machines = true;
  if (world.port == 0) world.port = default_port;

  // The machines may keep the program in different folders.
  const std::string& program = options.command.at(0);
  const std::string given = environment_variable("TANDEM_JOB");
  world.job =
      text(given.empty() ? program.substr(program.rfind('/') + 1) : given, " on ", options.nodes, " nodes");
  return world;
}

std::string encode(const Verdict& verdict) {
  return text(verdict.is_final, " ", verdict.failure.status, " ", verdict.failure.rank, " ",
              verdict.failure.cause);
}

Verdict decode(const std::string& encoded) {
  Verdict verdict;
  std::istringstream fields(encoded);

  fields >> verdict.is_final >> verdict.failure.status >> verdict.failure.rank;
  std::getline(fields.ignore(), verdict.failure.cause, '\0');
  return verdict;
}

}  // namespace

Nodes::Nodes(const RunOptions& options)
    : options_(options),
      world_(world_for(options)),
      server_(options.node == 0 ? serve_store(world_) : nullptr),
      store_(connect()),
      news_(connect()) {
  if (options.node > 0) news_.socket().keep_alive(options.deadline);
}

Store Nodes::connect() const {
  const Deadline deadline(options_.deadline);

  while (true) {
    try {
      Store store(world_.host, world_.port, deadline, {world_.job, world_.size});
      store.set_patience(std::min(options_.deadline, longest_silence));
      return store;
    } catch (const StoreClosed&) {
      // Among many strangers, the store may drop a launcher too before it has spoken.
      if (deadline.passed()) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
}

std::vector<int> Nodes::ranks_of(int node) const {
  std::vector<int> ranks(options_.ranks_per_node);
  std::iota(ranks.begin(), ranks.end(), node * options_.ranks_per_node);
  return ranks;
}

std::string Nodes::key(const std::string& name) const {
  return text("run/", attempt_, "/", name);
}

bool Nodes::set_mark(const std::string& mark) {
  if (store_.add(key(text(mark, "/", options_.node)), 1) > 1)
    fail("another launcher has --node-rank ", options_.node);
  return store_.add(key(mark), 1) == options_.nodes;
}

std::string Nodes::nodes_without(const std::string& mark) {
  std::string list;
  for (int node = 0; node < options_.nodes; ++node) {
    if (store_.contains(key(text(mark, "/", node)))) continue;
    list += text(list.empty() ? "" : ", ", "node ", node, " (", ranks_text(ranks_of(node)), ")");
  }
  return list;
}

void Nodes::join() {
  while (store_.contains(key("verdict"))) {
    ++attempt_;
  }

  if (set_mark("joined")) store_.set(key("start"), "");
  news_.start_waiting(key("start"));
}

std::optional<Verdict> Nodes::take_news() {
  news_.finish_waiting();
  if (store_.contains(key("verdict"))) return read_verdict();

  news_.start_waiting(key("verdict"));
  return std::nullopt;
}

void Nodes::propose(const Verdict& verdict) {
  if (store_.add(key("proposals"), 1) > 1) return;

  store_.set(key("verdict"), encode(verdict));
  store_.set(key("start"), "");  // for those who have not started yet
}

Verdict Nodes::read_verdict() {
  const std::optional<std::string> encoded = store_.get(key("verdict"), Deadline(longest_silence));
  if (!encoded) fail("the launcher that failed first did not say why");
  return decode(*encoded);
}

void Nodes::report_success() {
  if (set_mark("finished")) propose({});
}

Verdict Nodes::report_failure(Verdict own) {
  try {
    propose(own);
    Verdict agreed = read_verdict();
    news_.finish_waiting();

    agreed.is_final |= own.is_final;
    return agreed;
  } catch (const Error&) {
    own.is_final = true;
    return own;
  }
}

void Nodes::leave() {
  try {
    store_.set_patience(seconds_to_leave);
    if (store_.add("run/left", 1) == options_.nodes) store_.set("run/empty", "");
    if (server_) store_.get("run/empty", Deadline(seconds_to_leave));
  } catch (const Error&) {
    // Node 0 has not waited, or cannot be reached.
  }
}

}  // namespace tandem::tools
