#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/host/mesh.h>
#include <tandem/distributed/launch/ranks_text.h>
#include <tandem/distributed/launch/supervisor.h>

namespace tandem::detail {
namespace {

/// How long a rank sleeps on its rings before it looks at its peers' sockets.
constexpr int milliseconds_between_checks = 10;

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
    : rank_(world.rank), links_(GlooLink::connect_all(store, address, world.rank, world.size, deadline)) {
  set_deadline(deadline.seconds());
}

void Mesh::set_deadline(double seconds) {
  deadline_ = seconds;

  for (const std::unique_ptr<GlooLink>& link : links_) {
    if (link) link->set_timeout(seconds);
  }
}

void Mesh::use_rings(std::unique_ptr<Segment> segment, std::vector<int> ranks) {
  rings_.emplace(std::move(segment), std::move(ranks), rank_);
}

bool Mesh::shares_memory(const Team& team) const {
  return rings_ &&
         std::all_of(team.ranks.begin(), team.ranks.end(), [&](int rank) { return rings_->reach(rank); });
}

// Sending blocks while the socket is full. That cannot deadlock, because every rank reads one piece from each
// peer before it sends the next, and one piece always fits. The first pieces go out before the rings are
// waited for, so that no other machine takes this rank for missing.
void Mesh::exchange(const Call& call, std::span<Swap> swaps) {
  if (closed_) fail(title(call), ": no call is possible any more: ", last_words_of(rank_, why_closed_));

  const auto is_near = [&](const Swap& swap) { return rings_ && rings_->reach(swap.peer); };
  const auto is_unfinished = [](const Swap& swap) { return !swap.out.empty() || !swap.in.empty(); };

  const std::span<Swap> near(swaps.begin(), std::partition(swaps.begin(), swaps.end(), is_near));
  const std::span<Swap> far = swaps.subspan(near.size());
  if (far.empty()) return exchange_through_rings(call, near, far);

  send_pieces(call, far);
  exchange_through_rings(call, near, far);
  receive_pieces(call, far);

  while (std::any_of(far.begin(), far.end(), is_unfinished)) {
    send_pieces(call, far);
    receive_pieces(call, far);
  }
}

void Mesh::send_pieces(const Call& call, std::span<Swap> swaps) {
  const Deadline deadline(deadline_);

  for (Swap& swap : swaps) {
    try {
      if (!swap.out.empty()) links_[swap.peer]->send(swap.out);
    } catch (const std::exception& error) {
      lose(call, swap.peer, deadline, error.what());
    }
  }
}

void Mesh::receive_pieces(const Call& call, std::span<Swap> swaps) {
  const Deadline deadline(deadline_);

  awaited_.clear();
  for (const Swap& swap : swaps) {
    awaited_.push_back(
        {.fd = swap.in.empty() ? -1 : links_[swap.peer]->socket().descriptor(), .events = POLLIN});
  }

  const auto is_awaited = [](const pollfd& socket) { return socket.fd >= 0; };
  const auto has_come = [&] { return poll(awaited_.data(), awaited_.size(), 0) > 0; };

  while (std::any_of(awaited_.begin(), awaited_.end(), is_awaited)) {
    if (!(spinner_.has_own_core() && spinner_.spin(has_come)) && !poll_until(awaited_, deadline)) break;

    for (size_t i = 0; i < swaps.size(); ++i) {
      if (!awaited_[i].revents) continue;
      awaited_[i].fd = -1;

      try {
        links_[swaps[i].peer]->receive(swaps[i].in);
      } catch (const std::exception& error) {
        lose(call, swaps[i].peer, deadline, error.what());
      }
    }
  }

  std::vector<int> missing;
  for (size_t i = 0; i < swaps.size(); ++i) {
    if (is_awaited(awaited_[i])) missing.push_back(swaps[i].peer);
  }
  if (!missing.empty()) miss_deadline(call, missing);
}

void Mesh::exchange_through_rings(const Call& call, std::span<const Swap> near, std::span<const Swap> far) {
  if (near.empty() || !rings_) return;
  Rings& rings = *rings_;
  rings.begin(near);

  // As on a socket, each piece of a long message gets the whole deadline.
  Deadline deadline(deadline_);
  size_t moved_in_piece = 0;

  while (!rings.are_done()) {
    const size_t moved = rings.advance();
    moved_in_piece += moved;

    if (moved_in_piece >= GlooLink::max_message_bytes) {
      deadline = Deadline(deadline_);
      moved_in_piece = 0;
    }
    if (moved > 0 || spinner_.spin([&] { return rings.can_advance(); })) continue;

    while (!rings.sleep(std::min(milliseconds_between_checks, deadline.milliseconds_left()))) {
      check_on_near_peers(call, rings, deadline, far);
    }
  }
}

void Mesh::check_on_near_peers(const Call& call, const Rings& rings, const Deadline& deadline,
                               std::span<const Swap> far) {
  const std::span<const int> awaited = rings.awaited_peers();

  // A peer may have done its part and then ended, so the rings have the last word.
  for (const int peer : awaited) {
    const bool has_ended = closed_ || links_[peer]->socket().wait_for(POLLRDHUP, Deadline());
    if (has_ended && !rings.can_advance()) lose(call, peer, deadline, "its connection closed");
  }
  if (!deadline.passed() || rings.can_advance()) return;

  std::vector<int> missing(awaited.begin(), awaited.end());
  for (const Swap& swap : far) {
    if (!swap.in.empty() && !links_[swap.peer]->socket().wait_for(POLLIN, Deadline()))
      missing.push_back(swap.peer);
  }
  miss_deadline(call, missing);
}

void Mesh::miss_deadline(const Call& call, std::vector<int> missing) {
  std::sort(missing.begin(), missing.end());
  give_up(text(describe(call), ": ", absence_text(missing, deadline_), note_on_cut_links()));
}

void Mesh::lose(const Call& call, int peer, const Deadline& deadline, const char* reason) {
  if (closed_) fail(why_closed_.empty() ? last_words_of(rank_, "") : why_closed_);

  std::string last_words = links_[peer]->peers_last_words();
  if (last_words.empty()) last_words = unread_last_words(peer);

  if (last_words.empty()) {
    if (deadline.passed()) miss_deadline(call, {peer});

    leave_time_for_supervisor();
    give_up(text(title(call), ": ", death_text(peer), " (", reason, ")"));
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

    for (const std::unique_ptr<GlooLink>& link : links_) {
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
