#include <thread>

#include <tandem/distributed/launch/store/client.h>
#include <tandem/distributed/launch/store/protocol.h>
#include <tandem/distributed/launch/store/server.h>

#include "support/testing.h"

using namespace tandem;
using namespace tandem::detail;
using namespace tandem::detail::store_protocol;

namespace {

Store client_of(const StoreServer& server) {
  return {loopback, server.port(), Deadline(60)};
}

/// Whether the server hangs up on a client that sends `bytes`.
bool is_cut_off(const StoreServer& server, std::string bytes) {
  const Deadline deadline(60);
  const Socket socket = Socket::connect(loopback, server.port(), deadline);

  while (!bytes.empty() && socket.wait_for(POLLOUT, deadline)) {
    if (!socket.write_from(bytes)) return true;
  }

  std::string reply;
  return socket.wait_for(POLLIN, deadline) && !socket.read_into(reply);
}

}  // namespace

TEST_CASE("the store keeps values and counters under a prefix") {
  const StoreServer server(loopback, 0);
  Store store = client_of(server);

  const std::string large(300000, '\0');
  store.set("large", large);
  CHECK(store.get("large") == large);

  CHECK(store.add("count", 5) == 5);
  CHECK(client_of(server).add("count", -7) == -2);

  store.set_prefix("other/");
  CHECK_FALSE(store.contains("large"));
}

TEST_CASE("get waits for a key, or gives up and can go on") {
  const StoreServer server(loopback, 0);
  Store store = client_of(server);

  CHECK_FALSE(store.get("late", Deadline(0.01)).has_value());

  std::thread writer([&] { client_of(server).set("late", "here"); });
  CHECK(store.get("late", Deadline(60)).value_or("") == "here");
  writer.join();
}

TEST_CASE("stray bytes and oversized messages cut off their sender alone") {
  const StoreServer server(loopback, 0);
  Store store = client_of(server);
  const std::string greeting = encode(Opcode::validate) + encode(magic);

  CHECK(is_cut_off(server, "GET / HTTP/1.0\r\n\r\n"));
  CHECK(is_cut_off(server, encode(Opcode::validate) + encode(magic + 1)));
  CHECK(is_cut_off(server, encode(Opcode::set) + blob("/key") + blob("unvalidated")));
  CHECK(is_cut_off(server, greeting + "\x63"));
  CHECK(is_cut_off(server, greeting + encode(Opcode::set) + blob("/key") + blob(std::string(2 << 20, 'x'))));

  CHECK_FALSE(store.contains("key"));
  CHECK(store.add("count", 1) == 1);
}

TEST_CASE("a job's store serves nobody else") {
  const Job job = {"ours", 2};
  const StoreServer server(loopback, 0, job);
  const auto connect_as = [&](const Job& claimed) {
    return Store(loopback, server.port(), Deadline(60), claimed);
  };

  CHECK_ERROR(connect_as({"theirs", 2}),
              "turned away this job of 2 ranks named theirs: it belongs to another job");
  CHECK_ERROR(connect_as({"ours", 3}), "it is in a world of 2 ranks");
  CHECK_ERROR(connect_as({std::string(5000, 'x'), 2}), "the job's name has 5000 bytes");

  const std::string greeting = encode(Opcode::validate) + encode(magic);
  CHECK(is_cut_off(server, greeting + encode(Opcode::set) + blob("/key") + blob("without an introduction")));
  CHECK(is_cut_off(server, greeting + encode(Opcode::introduce) + blob(std::string(5000, 'x'))));

  CHECK_FALSE(connect_as(job).contains("key"));
}

TEST_CASE("idle connections cannot crowd out the ranks") {
  const Job job = {"ours", 2};
  const StoreServer server(loopback, 0, job);
  Store early(loopback, server.port(), Deadline(60), job);

  std::vector<Socket> idle(200);
  std::generate(idle.begin(), idle.end(),
                [&] { return Socket::connect(loopback, server.port(), Deadline(60)); });

  CHECK(idle.front().wait_for(POLLRDHUP, Deadline(60)));
  CHECK(early.add("count", 1) == 1);
  CHECK(Store(loopback, server.port(), Deadline(60), job).add("count", 1) == 2);
}

TEST_CASE("a store that is silent or gone gives an error") {
  const Socket silent = Socket::listen(loopback, 0);
  CHECK_ERROR(Store(loopback, silent.local_port(), Deadline(0.2)), "did not answer within 2 s");

  auto server = std::make_unique<StoreServer>(loopback, 0);
  Store store = client_of(*server);
  server.reset();
  CHECK_ERROR(store.add("count", 1), "has closed");
}
