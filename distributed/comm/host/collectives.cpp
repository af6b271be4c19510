#include <cstring>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/comm/host/mailbox.h>
#include <tandem/distributed/comm/host/reduce.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {

HostCollectives::HostCollectives(Mesh& mesh)
    : mesh_(mesh),
      mailboxes_(empty({mesh.size(), sizeof(Mailbox)}, {.dtype = DType::uint8})),
      routes_(mesh.size()) {
  for (int rank = 0; rank < mesh.size(); ++rank) {
    std::memset(static_cast<void*>(&mailbox(rank)), 0, Mailbox::header_bytes);
  }
}

void HostCollectives::open(const Call& call, const Team& team, std::span<const std::byte> payload) {
  Mailbox& own = mailbox(team.self);
  own.call = call;
  copy_bytes(own.payload.data(), payload.data(), payload.size());

  swap(call, team, [&](int peer, int) {
    return Swap{peer, own.message(payload.size()), mailbox(peer).message(own.payload.size())};
  });
  compare_openings(call, team);
}

void HostCollectives::compare_openings(const Call& call, const Team& team) {
  for (const Swap& swap : swaps_) {
    if (!match(call, mailbox(swap.peer).call)) refuse(call, team);
  }
}

void HostCollectives::refuse(const Call& call, const Team& team) {
  std::vector<int> ranks;
  std::vector<std::string> calls;
  bool in_step = true;

  const bool names_differ = std::ranges::any_of(
      team.ranks, [&](int rank) { return takes_part(call, rank) && mailbox(rank).call.name != call.name; });

  for (const int rank : team.ranks) {
    if (!takes_part(call, rank)) continue;

    const Call& theirs = mailbox(rank).call;
    ranks.push_back(rank);

    // The size of a message of Tandem's own would only distract from the names.
    const bool is_internal = theirs.kind == CallKind::ragged || theirs.kind == CallKind::bytes;
    calls.push_back(names_differ && is_internal ? title(theirs) : describe(theirs));

    const auto has_same_role = [&](int other) {
      return takes_part(theirs, other) == takes_part(call, other);
    };
    in_step &=
        theirs.group_id == call.group_id && std::all_of(team.ranks.begin(), team.ranks.end(), has_same_role);
  }

  // If the same ranks swapped openings, all of them get here, and the next call starts afresh.
  const std::string message = "the ranks made different calls: " + texts_by_rank(ranks, calls);
  if (!in_step) mesh_.give_up(message);
  fail(message);
}

void HostCollectives::agree(const Call& call, const Team& team) {
  const Wait wait(Awaited::ranks);
  open(call, team, {});
}

void HostCollectives::run(const Work& work) {
  const Wait wait(Awaited::ranks);

  switch (work.call.kind) {
    case CallKind::all_reduce: return all_reduce(work);
    case CallKind::reduce_scatter: return reduce_scatter(work);
    case CallKind::all_gather:
    case CallKind::bytes: return all_gather(work);
    case CallKind::broadcast:
    case CallKind::transfer: return spread(work);
    case CallKind::exchange: return exchange(work);
    case CallKind::ragged: break;  // Its result has no memory until the sizes have come.
  }
  fail(title(work.call), ": the host cannot start this kind of call");
}

void HostCollectives::all_reduce(const Work& work) {
  const Call& call = work.call;
  const Team& team = *work.team;

  if (rides_along(call.bytes())) {
    open(call, team, {work.input, call.bytes()});

    sources_.clear();
    for (const int rank : team.ranks) {
      sources_.push_back(mailbox(rank).payload.data());
    }
    return reduce(work.output, sources_, call.count, call.dtype, call.op);
  }

  agree(call, team);

  const size_t element_bytes = size_of(call.dtype);
  const size_t block_count = team.size() * sizeof(Mailbox::payload) / element_bytes;
  const size_t count = call.count;

  for (size_t start = 0; start < count; start += block_count) {
    all_reduce_block(work, work.output + start * element_bytes, std::min(block_count, count - start));
  }
}

template <class Slice>
void HostCollectives::reduce_slices(const Work& work, const Slice& slice, std::byte* result) {
  const Call& call = work.call;
  const Team& team = *work.team;
  const std::span<const std::byte> own = slice(team.position_of(team.self));

  swap(call, team, [&](int peer, int position) {
    return Swap{peer, slice(position), {mailbox(peer).payload.data(), own.size()}};
  });

  sources_.clear();
  for (const int rank : team.ranks) {
    sources_.push_back(rank == team.self ? own.data() : mailbox(rank).payload.data());
  }
  reduce(result, sources_, own.size() / size_of(call.dtype), call.dtype, call.op);
}

/// Each rank collects and reduces one slice of the block, and sends the result back. That moves as few bytes
/// as a ring does, in two rounds, while the block is in the cache.
void HostCollectives::all_reduce_block(const Work& work, std::byte* block, size_t count) {
  const Call& call = work.call;
  const Team& team = *work.team;
  const size_t element_bytes = size_of(call.dtype);

  const auto slice = [&](int position) {
    const auto start = [&](int at) { return block + count * at / team.size() * element_bytes; };
    return std::span(start(position), start(position + 1));
  };
  const std::span<std::byte> own = slice(team.position_of(team.self));

  reduce_slices(work, slice, own.data());
  swap(call, team, [&](int peer, int position) { return Swap{peer, own, slice(position)}; });
}

void HostCollectives::reduce_scatter(const Work& work) {
  constexpr size_t most_bytes = sizeof(Mailbox::payload);
  const size_t part_bytes = work.call.bytes() / work.team->size();

  agree(work.call, *work.team);

  for (size_t start = 0; start < part_bytes; start += most_bytes) {
    const auto slice = [&](int position) {
      return std::span(work.input + position * part_bytes + start, std::min(most_bytes, part_bytes - start));
    };
    reduce_slices(work, slice, work.output + start);
  }
}

void HostCollectives::all_gather(const Work& work) {
  const Call& call = work.call;
  const Team& team = *work.team;
  const size_t bytes = call.bytes();

  if (rides_along(bytes)) {
    open(call, team, {work.input, bytes});

    std::byte* place = work.output;
    for (const int rank : team.ranks) {
      place = copy_bytes(place, mailbox(rank).payload.data(), bytes);
    }
    return;
  }

  agree(call, team);
  swap(call, team, [&](int peer, int position) {
    return Swap{peer, {work.input, bytes}, {work.output + position * bytes, bytes}};
  });
  copy_bytes(work.output + team.position_of(team.self) * bytes, work.input, bytes);
}

/// A broadcast, or a send and its receive.
void HostCollectives::spread(const Work& work) {
  const Call& call = work.call;
  const Team& team = *work.team;
  const bool is_source = team.self == call.from;
  const std::span<const std::byte> out(work.input, is_source ? call.bytes() : 0);

  if (rides_along(call.bytes())) {
    open(call, team, out);
    if (!is_source) copy_bytes(work.output, mailbox(call.from).payload.data(), call.bytes());
    return;
  }

  agree(call, team);
  swap(call, team, [&](int peer, int) {
    return Swap{peer, out, {work.output, peer == call.from ? call.bytes() : 0}};
  });
}

}  // namespace tandem::detail
