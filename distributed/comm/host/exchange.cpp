// The collectives whose sizes differ by rank.
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/comm/host/mailbox.h>

namespace tandem::detail {
namespace {

template <class Byte>
uint64_t hash_of_sizes(int from, int to, const std::vector<std::span<Byte>>& runs) {
  Hash hash;
  hash.add(from);
  hash.add(to);
  for (const std::span<Byte>& run : runs) {
    hash.add(run.size());
  }

  // Mixes the last size as well as the others, lest two misfits cancel in the sum.
  hash.add(runs.size());
  return hash.value();
}

/// The sizes of what one rank sends to another, or expects from it, out of rows of (is a send, peer, bytes).
Shape sizes_in(const Tensor& table, bool is_send, int peer) {
  const std::vector<int64_t> cells = table.to_vector<int64_t>();

  Shape sizes;
  for (size_t row = 0; row < cells.size(); row += 3) {
    if (cells[row] == int64_t{is_send} && cells[row + 1] == peer) sizes.push_back(cells[row + 2]);
  }
  return sizes;
}

int64_t row_bytes(const Tensor& tensor) {
  int64_t bytes = size_of(tensor.dtype());
  for (int64_t dim = 1; dim < tensor.dim(); ++dim) {
    bytes *= tensor.size(dim);
  }
  return bytes;
}

}  // namespace

void HostCollectives::sort_into_routes(const Work& work) {
  for (Route& route : std::span(routes_).first(work.team->size())) {
    route.out.clear();
    route.in.clear();
  }

  for (const Parcel& parcel : work.sends) {
    if (parcel.tensor.numel() > 0) routes_[parcel.peer].out.emplace_back(bytes_of(parcel.tensor));
  }
  for (const Parcel& parcel : work.receives) {
    if (parcel.tensor.numel() > 0) routes_[parcel.peer].in.push_back(bytes_of(parcel.tensor));
  }
}

/// A hash of the sizes that this rank sends, less one of those that it expects. If every route's two ends
/// agree, the ranks' balances add up to zero. So one number from each tells all of a misfit between any two.
uint64_t HostCollectives::balance_of(const Team& team) const {
  const int self = team.position_of(team.self);

  uint64_t balance = 0;
  for (int peer = 0; peer < team.size(); ++peer) {
    balance += hash_of_sizes(self, peer, routes_[peer].out) - hash_of_sizes(peer, self, routes_[peer].in);
  }
  return balance;
}

void HostCollectives::exchange(const Work& work) {
  const Call& call = work.call;
  const Team& team = *work.team;
  sort_into_routes(work);

  Mailbox& own = mailbox(team.self);
  own.call = call;
  own.balance = balance_of(team);

  // Each route's parcels ride along or not by their own size.
  swap(call, team, [&](int peer, int position) {
    Route& route = routes_[position];
    route.opening.assign(1, own.message(0));
    if (rides_along(Source::of(route.out).size())) {
      route.opening.insert(route.opening.end(), route.out.begin(), route.out.end());
      route.out.clear();
    }
    return Swap{peer, Source::of(route.opening), mailbox(peer).message(own.payload.size())};
  });
  compare_openings(call, team);

  uint64_t total = 0;
  for (const int rank : team.ranks) {
    total += mailbox(rank).balance;
  }
  if (total != 0) refuse_sizes(work);

  swap(call, team, [&](int peer, int position) {
    Sink in = Sink::of(routes_[position].in);
    if (rides_along(in.size())) in.fill_from(std::span(mailbox(peer).payload).first(in.size()));
    return Swap{peer, Source::of(routes_[position].out), in};
  });

  const Route& to_self = routes_[team.position_of(team.self)];
  for (size_t i = 0; i < to_self.out.size(); ++i) {
    copy_bytes(to_self.in[i].data(), to_self.out[i].data(), to_self.out[i].size());
  }
}

void HostCollectives::refuse_sizes(const Work& work) {
  const Team& team = *work.team;

  std::vector<int64_t> cells;
  for (const bool is_send : {true, false}) {
    for (const auto& [peer, tensor] : is_send ? work.sends : work.receives) {
      if (tensor.numel() > 0)
        cells.insert(cells.end(), {is_send, peer, static_cast<int64_t>(tensor.nbytes())});
    }
  }
  const Tensor own_table = tensor(cells);
  const PooledVector<Tensor> tables = all_gather_ragged("comparing sizes", team, {&own_table, 1});

  for (int from = 0; from < team.size(); ++from) {
    for (int to = 0; to < team.size(); ++to) {
      const Shape sent = sizes_in(tables[from], true, to);
      const Shape expected = sizes_in(tables[to], false, from);
      if (sent == expected) continue;

      fail("the ranks made different calls: ", title(work.call), ": rank ", team.ranks[from],
           " sends parcels of ", sent, " bytes to rank ", team.ranks[to], ", which expects ", expected);
    }
  }
  fail("the ranks made different calls: ", title(work.call), ": the sizes of the parcels differ");
}

PooledVector<Tensor> HostCollectives::all_gather_ragged(const char* name, const Team& team,
                                                        std::span<const Tensor> parts) {
  const Wait wait(Awaited::ranks);

  Mailbox& own = mailbox(team.self);
  own.call = Call(CallKind::ragged, name, team);
  own.call.dim = static_cast<int32_t>(parts.size());

  for (size_t p = 0; p < parts.size(); ++p) {
    own.call.sizes[p] = row_bytes(parts[p]);
    own.rows[p] = parts[p].size(0);
  }

  // Each rank's parts ride along or not by their own size.
  const auto is_small = [&](int rank) { return rides_along(mailbox(rank).ragged_bytes()); };
  std::byte* end = own.payload.data();
  for (const Tensor& part : parts) {
    if (is_small(team.self)) end = copy_bytes(end, bytes_of(part).data(), part.nbytes());
  }

  const Call call = own.call;
  open(call, team, {own.payload.data(), end});

  PooledVector<Tensor> gathered;
  gathered.reserve(team.size() * parts.size());

  for (const int rank : team.ranks) {
    if (rank == team.self) {
      gathered.insert(gathered.end(), parts.begin(), parts.end());
      continue;
    }

    const std::byte* payload = mailbox(rank).payload.data();
    for (size_t p = 0; p < parts.size(); ++p) {
      Shape shape = parts[p].shape();
      shape[0] = mailbox(rank).rows[p];

      const std::span<std::byte> part = bytes_of(gathered.emplace_back(empty(shape, parts[p].options())));
      if (!is_small(rank)) continue;

      copy_bytes(part.data(), payload, part.size());
      payload += part.size();
    }
  }

  for (size_t p = 0; p < parts.size(); ++p) {
    const auto still_to_move = [&](int rank, int position) {
      return is_small(rank) ? std::span<std::byte>() : bytes_of(gathered[position * parts.size() + p]);
    };
    const std::span<std::byte> out = still_to_move(team.self, team.position_of(team.self));

    swap(call, team, [&](int peer, int position) { return Swap{peer, out, still_to_move(peer, position)}; });
  }
  return gathered;
}

}  // namespace tandem::detail
