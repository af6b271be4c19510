// A message in a ring is a cache line that holds its length, and then its bytes, padded to whole lines.
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/host/rings.h>

namespace tandem::detail {
namespace {

constexpr size_t line_bytes = 64;

/// The reader may start on a chunk while the writer fills the next.
constexpr size_t chunk_bytes = 32 * 1024;

/// A rank's outgoing rings share 1 MiB, within limits: a larger ring would only push data out of the cache.
size_t ring_capacity(int rank_count) {
  return std::bit_floor(std::clamp<size_t>((1 << 20) / (rank_count - 1), 16 * 1024, 256 * 1024));
}

size_t in_whole_lines(size_t bytes) {
  return (bytes + line_bytes - 1) / line_bytes * line_bytes;
}

/// A long run goes past the cache, with non-temporal stores. Between cores that share no cache, a line is
/// handed over several times faster through memory than out of the writer's cache.
void write_run(std::byte* to, std::span<const std::byte> run) {
#ifdef __SSE2__
  if (run.size() >= chunk_bytes / 2) {
    size_t done = -reinterpret_cast<uintptr_t>(to) % line_bytes;
    std::memcpy(to, run.data(), done);

    for (; done + sizeof(__m128i) <= run.size(); done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(run.data() + done)));
    }
    _mm_sfence();

    to += done;
    run = run.subspan(done);
  }
#endif
  std::memcpy(to, run.data(), run.size());
}

}  // namespace

/// Where a rank sleeps. It says what for and then looks at the rings again, while a peer moves a ring's count
/// and then looks here. All of that is sequentially consistent, so one of the two sees the other.
struct alignas(2 * line_bytes) Rings::Bell {
  static constexpr uint32_t data = 1;
  static constexpr uint32_t room = 2;

  std::atomic<uint32_t> awaited;

  void announce(uint32_t news) {
    if ((awaited & news) != 0 && awaited.exchange(0) != 0) syscall(SYS_futex, &awaited, FUTEX_WAKE, 1);
  }
};

/// The counts only grow. They lie two lines apart, since processors fetch lines in pairs.
struct Rings::Ring {
  alignas(2 * line_bytes) std::atomic<uint64_t> written;
  alignas(2 * line_bytes) std::atomic<uint64_t> read;

  std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
};

size_t Rings::bytes_for(int rank_count) {
  return rank_count * (sizeof(Bell) + (rank_count - 1) * (sizeof(Ring) + ring_capacity(rank_count)));
}

Rings::Rings(std::unique_ptr<Segment> segment, std::vector<int> ranks, int self)
    : segment_(std::move(segment)),
      ranks_(std::move(ranks)),
      self_(position_of(self)),
      capacity_(ring_capacity(static_cast<int>(ranks_.size()))) {}

int Rings::position_of(int rank) const {
  return static_cast<int>(std::lower_bound(ranks_.begin(), ranks_.end(), rank) - ranks_.begin());
}

Rings::Bell& Rings::bell(int position) const {
  return reinterpret_cast<Bell*>(segment_->data())[position];
}

Rings::Ring& Rings::ring(int from, int to) const {
  const size_t index = from * (ranks_.size() - 1) + (to < from ? to : to - 1);
  std::byte* first = segment_->data() + ranks_.size() * sizeof(Bell);
  return *reinterpret_cast<Ring*>(first + index * (sizeof(Ring) + capacity_));
}

bool Rings::reach(int rank) const {
  return std::binary_search(ranks_.begin(), ranks_.end(), rank);
}

void Rings::begin(std::span<const Swap> swaps) {
  flows_.clear();

  for (const auto& [peer, out, in] : swaps) {
    flows_.push_back({.peer = position_of(peer), .out = out, .in = in});
    if (in.empty()) flows_.back().bytes_to_come = 0;
  }
}

size_t Rings::advance() {
  size_t moved = 0;

  // All that peers wait for goes out before anything is taken in.
  for (Flow& flow : flows_) {
    if (!flow.out.empty()) moved += send_some(flow);
  }
  for (Flow& flow : flows_) {
    if (flow.is_receiving()) moved += receive_some(flow);
  }
  return moved;
}

size_t Rings::send_some(Flow& flow) const {
  Ring& out = ring(self_, flow.peer);
  const uint64_t start = out.written.load(std::memory_order_relaxed);
  const uint64_t limit = std::min(out.read + capacity_, start + chunk_bytes);
  if (start == limit) return 0;

  uint64_t end = start;
  if (!std::exchange(flow.has_sent_length, true)) {
    const size_t length = flow.out.size();
    std::memcpy(out.bytes() + end % capacity_, &length, sizeof length);
    end += line_bytes;
  }

  while (end < limit && !flow.out.empty()) {
    const size_t count = std::min({flow.out.size(), limit - end, capacity_ - end % capacity_});
    flow.out.copy_to({out.bytes() + end % capacity_, count}, write_run);
    end += in_whole_lines(count);
  }

  out.written = end;
  bell(flow.peer).announce(Bell::data);
  return end - start;
}

size_t Rings::receive_some(Flow& flow) const {
  Ring& in = ring(flow.peer, self_);
  const uint64_t start = in.read.load(std::memory_order_relaxed);
  const uint64_t limit = std::min(in.written.load(), start + chunk_bytes);
  if (start == limit) return 0;

  uint64_t end = start;
  size_t to_come = flow.bytes_to_come.value_or(0);

  if (!flow.bytes_to_come) {
    std::memcpy(&to_come, in.bytes() + end % capacity_, sizeof to_come);
    end += line_bytes;

    if (to_come > flow.in.size()) {
      fail("dist: rank ", ranks_[flow.peer], " sent ", to_come, " bytes, where ", flow.in.size(),
           " were expected");
    }
  }

  while (end < limit && to_come > 0) {
    const size_t count = std::min({to_come, limit - end, capacity_ - end % capacity_});
    flow.in.fill_from({in.bytes() + end % capacity_, count});
    to_come -= count;
    end += in_whole_lines(count);
  }
  flow.bytes_to_come = to_come;

  in.read = end;
  bell(flow.peer).announce(Bell::room);
  return end - start;
}

bool Rings::are_done() const {
  return std::none_of(flows_.begin(), flows_.end(),
                      [](const Flow& flow) { return !flow.out.empty() || flow.is_receiving(); });
}

bool Rings::can_advance() const {
  return std::any_of(flows_.begin(), flows_.end(), [&](const Flow& flow) {
    const Ring& out = ring(self_, flow.peer);
    const Ring& in = ring(flow.peer, self_);
    return (!flow.out.empty() && out.written - out.read < capacity_) ||
           (flow.is_receiving() && in.written != in.read);
  });
}

std::span<const int> Rings::awaited_peers() const {
  awaited_.clear();
  for (const Flow& flow : flows_) {
    if (!flow.out.empty() || flow.is_receiving()) awaited_.push_back(ranks_[flow.peer]);
  }
  return awaited_;
}

bool Rings::sleep(int milliseconds) const {
  const bool is_sending =
      std::any_of(flows_.begin(), flows_.end(), [](const Flow& flow) { return !flow.out.empty(); });
  const uint32_t awaited = Bell::data | (is_sending ? Bell::room : 0);
  const timespec limit = {.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1'000'000L};

  std::atomic<uint32_t>& word = bell(self_).awaited;
  word = awaited;
  if (!can_advance()) syscall(SYS_futex, &word, FUTEX_WAIT, awaited, &limit);
  word = 0;
  return can_advance();
}

}  // namespace tandem::detail
