#include <cstdint>
#include <filesystem>
#include <map>

#include <fcntl.h>
#include <gloo/config.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/host/gloo_link.h>
#include <tandem/distributed/launch/process.h>

namespace tandem::detail {
namespace {

namespace transport = gloo::transport;

constexpr size_t max_last_words = 2048;
constexpr double seconds_for_last_words = 0.5;

/// Aiming one buffer at each tensor in turn saves either an allocation or a copy for every message.
/// Gloo leaves that to subclasses, which its factories give no way to supply.
struct BufferAccess : transport::Buffer {
  static void aim(transport::Buffer& buffer, const void* data, size_t bytes) {
    buffer.*(&BufferAccess::ptr_) = const_cast<void*>(data);
    buffer.*(&BufferAccess::size_) = bytes;
  }
};

class StoreForGloo : public gloo::rendezvous::Store {
 public:
  StoreForGloo(detail::Store& store, const Deadline& deadline) : store_(store), deadline_(deadline) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    store_.set("gloo/" + key, {data.begin(), data.end()});
  }

  std::vector<char> get(const std::string& key) override {
    const std::optional<std::string> value = store_.get("gloo/" + key, deadline_);
    if (!value) fail("no address '", key, "' came within ", deadline_.seconds(), " s");
    return {value->begin(), value->end()};
  }

  using gloo::rendezvous::Store::wait;

  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) {
      get(key);
    }
  }

 private:
  detail::Store& store_;
  Deadline deadline_;
};

/// Gloo waits for one peer at a time, and does not tell a pair's socket. With the sockets we can wait for all
/// peers, and know who is missing. So this finds the process's connections, by their own and their far
/// address.
std::map<std::pair<std::string, std::string>, int> open_connections() {
  using transport::tcp::Address;
  std::map<std::pair<std::string, std::string>, int> connections;

  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    sockaddr_storage far = {};
    socklen_t length = sizeof(far);

    const bool is_connected = getpeername(descriptor, reinterpret_cast<sockaddr*>(&far), &length) == 0;
    if (is_connected && (far.ss_family == AF_INET || far.ss_family == AF_INET6)) {
      connections[{Address::fromSockName(descriptor).str(), Address::fromPeerName(descriptor).str()}] =
          descriptor;
    }
  }
  return connections;
}

std::vector<std::unique_ptr<GlooLink>> links_of(const std::shared_ptr<gloo::Context>& context,
                                                StoreForGloo& store) {
  const int rank = context->rank;

  for (int peer = 0; peer < context->size; ++peer) {
    if (peer == rank) continue;

    context->getPair(peer)->setSync(true, false);
    const std::string own_end = context->getPair(peer)->address().str();
    store.set(text("end/", rank, "/", peer), {own_end.begin(), own_end.end()});
  }

  const auto connections = open_connections();
  std::vector<std::unique_ptr<GlooLink>> links(context->size);

  for (int peer = 0; peer < context->size; ++peer) {
    if (peer == rank) continue;

    const std::shared_ptr<transport::Pair> pair(context, context->getPair(peer).get());
    const std::vector<char> far_end = store.get(text("end/", peer, "/", rank));

    const auto found = connections.find({pair->address().str(), {far_end.begin(), far_end.end()}});
    if (found == connections.end()) fail("there is no direct connection to rank ", peer);
    links[peer] = std::make_unique<GlooLink>(pair, found->second, rank < peer);
  }
  return links;
}

}  // namespace

std::vector<std::unique_ptr<GlooLink>> GlooLink::connect_all(Store& store, const std::string& address,
                                                             int rank, int size, const Deadline& deadline) {
  survive_broken_pipes();  // Gloo's write to a dead peer raises SIGPIPE

  try {
    std::shared_ptr<transport::Device> device = transport::tcp::CreateDevice(address.c_str());
    const auto addresses = std::make_shared<StoreForGloo>(store, deadline);
    const auto context = std::make_shared<gloo::rendezvous::Context>(rank, size);
    context->setTimeout(std::chrono::milliseconds(std::max(1, deadline.milliseconds_left())));

#ifdef GLOO_SHARED_STORE
    context->connectFullMesh(addresses, device);
#else
    context->connectFullMesh(*addresses, device);
#endif

    return links_of(context, *addresses);
  } catch (const std::exception& error) {
    fail("dist::init: rank ", rank, " cannot connect to the others: ", error.what());
  }
}

GlooLink::GlooLink(std::shared_ptr<transport::Pair> pair, int descriptor, bool is_lower_rank)
    : pair_(std::move(pair)), last_words_(max_last_words + 1) {
  checked_system_call("fcntl", fcntl(descriptor, F_SETFD, FD_CLOEXEC));
  socket_ = Socket(checked_system_call("fcntl", fcntl(descriptor, F_DUPFD_CLOEXEC, 0)));

  // BBR, the default on some systems, paces even loopback, which costs a quarter of the speed. This is only
  // for speed, so a refusal does no harm.
  constexpr std::string_view unpaced = "reno";
  if (is_loopback(socket_.local_host())) {
    setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
  }

  // A pair has one set of slots for both directions.
  const int out = is_lower_rank ? 0 : 1;
  const int in = 1 - out;
  outgoing_ = pair_->createSendBuffer(out, nullptr, 0);
  incoming_ = pair_->createRecvBuffer(in, nullptr, 0);
  outgoing_last_words_ = pair_->createSendBuffer(2 + out, nullptr, 0);
  incoming_last_words_ = pair_->createRecvBuffer(2 + in, last_words_.data(), max_last_words);
}

GlooLink::~GlooLink() = default;

void GlooLink::set_timeout(double seconds) {
  const int milliseconds = std::max(1, Deadline(seconds).milliseconds_left());
  const timeval limit = {.tv_sec = milliseconds / 1000, .tv_usec = milliseconds % 1000 * 1000};

  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    checked_system_call("setsockopt",
                        setsockopt(socket_.descriptor(), SOL_SOCKET, option, &limit, sizeof(limit)));
  }
  if (!is_loopback(socket_.local_host())) socket_.keep_alive(seconds);
}

void GlooLink::send(Source& bytes) {
  const size_t size = std::min(bytes.size(), max_message_bytes);
  const bool is_one_run = Source(bytes).take(size).size() == size;

  if (!is_one_run) {
    packed_.resize(max_message_bytes);
    bytes.copy_to({packed_.data(), size});
  }
  BufferAccess::aim(*outgoing_, is_one_run ? bytes.take(size).data() : packed_.data(), size);
  outgoing_->send();
  outgoing_->waitSend();
}

void GlooLink::receive(Sink& space) {
  const size_t size = std::min(space.size(), max_message_bytes);
  const bool is_one_run = Sink(space).take(size).size() == size;
  if (!is_one_run) packed_.resize(max_message_bytes);

  BufferAccess::aim(*incoming_, is_one_run ? space.take(size).data() : packed_.data(), size);
  incoming_->waitRecv();
  if (!is_one_run) space.fill_from({packed_.data(), size});
}

std::string GlooLink::peek() const {
  std::string bytes(2 * max_message_bytes, '\0');
  const ssize_t count = recv(socket_.descriptor(), bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);

  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

void GlooLink::close(const std::string& last_words) noexcept {
  try {
    if (socket_.wait_for(POLLOUT, Deadline(seconds_for_last_words))) {
      BufferAccess::aim(*outgoing_last_words_, last_words.data(),
                        std::min(last_words.size(), max_last_words));
      outgoing_last_words_->send();
    }
  } catch (const std::exception&) {
    // The peer has gone already.
  }
  shutdown(socket_.descriptor(), SHUT_RDWR);
}

}  // namespace tandem::detail
