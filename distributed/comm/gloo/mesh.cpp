#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/gloo/mesh.h>
#include <tandem/distributed/launch/ranks_text.h>
#include <tandem/distributed/launch/supervisor.h>

namespace tandem::detail {
namespace {

constexpr double spin_seconds = 1e-3;
constexpr int max_spin_penalty = 255;

std::string failure_prefix(int rank) {
  return text("rank ", rank, " failed: ");
}

std::string last_words_of(int rank, const std::string& cause) {
  return cause.empty() ? text("rank ", rank, " has already finished its program")
                       : failure_prefix(rank) + cause;
}

std::string death_text(int rank) {
  return text("rank ", rank, " died or was cut off");
}

}  // namespace

Mesh::Mesh(Store& store, const World& world, const std::string& address, const Deadline& deadline)
    : rank_(world.rank), links_(Link::connect_all(store, address, world.rank, world.size, deadline)) {
  set_deadline(deadline.seconds());
}

void Mesh::set_deadline(double seconds) {
  deadline_ = seconds;

  for (const std::unique_ptr<Link>& link : links_) {
    if (link) link->set_timeout(seconds);
  }
}

// Sending blocks while the socket is full. That cannot deadlock, because every rank reads one piece from each
// peer before it sends the next, and one piece always fits.
void Mesh::exchange(const Call& call, std::span<Swap> swaps) {
  if (closed_) fail(title(call), ": no call is possible any more: ", last_words_of(rank_, why_closed_));

  size_t longest = 0;
  for (const Swap& swap : swaps) {
    longest = std::max({longest, swap.out.size(), swap.in.size()});
  }

  for (size_t offset = 0; offset < longest; offset += Link::max_message_bytes) {
    exchange_piece(call, swaps);
  }
}

void Mesh::exchange_piece(const Call& call, std::span<Swap> swaps) {
  const Deadline deadline(deadline_);
  const auto with_link = [&](int peer, const auto& action) {
    try {
      action(*links_[peer]);
    } catch (const std::exception& error) {
      lose(call, peer, deadline, error);
    }
  };

  awaited_.clear();
  int awaited_count = 0;

  for (Swap& swap : swaps) {
    if (!swap.out.empty()) with_link(swap.peer, [&](Link& link) { link.send(swap.out); });

    const bool is_awaited = !swap.in.empty();
    awaited_.push_back({.fd = is_awaited ? links_[swap.peer]->socket().descriptor() : -1, .events = POLLIN});
    awaited_count += is_awaited;
  }

  while (awaited_count > 0 && wait_for_any(deadline)) {
    for (size_t i = 0; i < swaps.size(); ++i) {
      if (!awaited_[i].revents) continue;

      with_link(swaps[i].peer, [&](Link& link) { link.receive(swaps[i].in); });
      awaited_[i].fd = -1;
      --awaited_count;
    }
  }
  if (awaited_count == 0) return;

  std::vector<int> missing;
  for (size_t i = 0; i < swaps.size(); ++i) {
    if (awaited_[i].fd >= 0) missing.push_back(swaps[i].peer);
  }
  miss_deadline(call, missing);
}

bool Mesh::wait_for_any(const Deadline& deadline) {
  const bool spins = may_spin_ && std::this_thread::get_id() == spinning_thread_;
  return (spins && spin()) || poll_until(awaited_, deadline);
}

// Waking a sleeping core costs more than a small message does. But where the peer is always late, or other
// programs want the cores, spinning is waste: each spin in vain doubles the number of waits that go without.
bool Mesh::spin() {
  if (waits_without_spin_ > 0) {
    --waits_without_spin_;
    return false;
  }

  const Deadline limit(spin_seconds);
  for (int tries = 0; !limit.passed(); ++tries) {
    if (poll(awaited_.data(), awaited_.size(), 0) <= 0) continue;

    if (tries > 0) spin_penalty_ /= 2;
    return true;
  }

  waits_without_spin_ = spin_penalty_;
  spin_penalty_ = std::min(2 * spin_penalty_ + 1, max_spin_penalty);
  return false;
}

void Mesh::miss_deadline(const Call& call, const std::vector<int>& missing) {
  give_up(text(describe(call), ": ", absence_text(missing, deadline_), note_on_cut_links()));
}

void Mesh::lose(const Call& call, int peer, const Deadline& deadline, const std::exception& error) {
  if (closed_) fail(why_closed_.empty() ? last_words_of(rank_, "") : why_closed_);

  std::string last_words = links_[peer]->peers_last_words();
  if (last_words.empty()) last_words = unread_last_words(peer);

  if (last_words.empty()) {
    if (deadline.passed()) miss_deadline(call, {peer});

    leave_time_for_supervisor();
    give_up(text(title(call), ": ", death_text(peer), " (", error.what(), ")"));
  }
  give_up(text(title(call), ": ", last_words));
}

void Mesh::give_up(const std::string& cause) {
  close(cause);
  fail(cause);
}

void Mesh::close(const std::string& cause) {
  std::call_once(closing_, [&] {
    why_closed_ = cause;
    closed_ = true;

    for (const std::unique_ptr<Link>& link : links_) {
      if (link) link->close(last_words_of(rank_, cause));
    }
  });
}

void Mesh::keep_silent() {
  std::call_once(closing_, [] {});
}

std::string Mesh::failure_of(int peer) const {
  if (peer == rank_ || !links_[peer]->socket().wait_for(POLLRDHUP, Deadline())) return "";
  if (closed_) return why_closed_;

  const std::string last_words = unread_last_words(peer);
  if (!last_words.empty()) return last_words == last_words_of(peer, "") ? "" : last_words;

  leave_time_for_supervisor();
  return death_text(peer);
}

std::string Mesh::note_on_cut_links() const {
  std::vector<int> peers;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != rank_ && links_[peer]->socket().is_cut_off()) peers.push_back(peer);
  }

  if (peers.empty()) return "";
  return text("; the network brings no answer from ", ranks_text(peers),
              ", so a link is cut or a machine is down");
}

/// Last words that no call has got to are the last bytes in the socket.
std::string Mesh::unread_last_words(int peer) const {
  const std::string unread = links_[peer]->peek();
  const size_t start = std::min(unread.find(last_words_of(peer, "")), unread.find(failure_prefix(peer)));
  return start == std::string::npos ? "" : unread.substr(start);
}

}  // namespace tandem::detail
