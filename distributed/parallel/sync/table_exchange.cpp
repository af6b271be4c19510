#include <algorithm>
#include <array>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/alignment.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/table_exchange.h>

namespace tandem::detail {
namespace {

constexpr const char* call = "GradientSync::backward";

/// What a rank brings to an exchange.
struct Offer {
  int64_t rows = 0;
  bool has_gradient = false;
  bool is_dense = false;
  bool has_used_flag = false;  ///< Only the device knows whether the gradient counts.
  bool is_capturing = false;
  int32_t padding = 0;  ///< So that every byte sent is initialised.
};

/// The ranks' offers and, unless one of them is dense, their rows.
struct Gathered {
  PooledVector<Offer> offers;
  PooledVector<RowSparse> rows;

  bool any(bool Offer::*property) const {
    return std::any_of(offers.begin(), offers.end(), [&](const Offer& offer) { return offer.*property; });
  }
};

Offer offer_of(const Leaf& table) {
  return {.rows = table.rows().defined() ? table.rows().ids.numel() : 0,
          .has_gradient = table.has_gradient(),
          .is_dense = table.dense().defined(),
          .has_used_flag = used_flag(table).defined()};
}

RowSparse no_rows(int64_t width) {
  return {empty({0}, {.dtype = DType::int64}), empty({0, width})};
}

/// One round trip, straight from the gradient's memory.
Gathered gather_on_host(const dist::Group& group, const Leaf& table) {
  const RowSparse rows = table.rows().defined() ? table.rows() : no_rows(table.shape()[1]);
  const Tensor offer = empty({sizeof(Offer)}, {.dtype = DType::uint8});
  *static_cast<Offer*>(offer.raw_data()) = offer_of(table);

  const std::array mine = {offer, rows.ids, rows.values};
  const PooledVector<Tensor> all = group.impl().all_gather_ragged(mine, call);

  Gathered gathered;
  for (size_t first = 0; first < all.size(); first += mine.size()) {
    gathered.offers.push_back(*static_cast<const Offer*>(all[first].raw_data()));
    gathered.rows.push_back({all[first + 1], all[first + 2]});
  }
  return gathered;
}

/// An all-gather takes equal parts, so each rank has a packet with room for the most rows that any sends.
class Packets {
 public:
  Packets(const dist::Group& group, int64_t capacity, int64_t width)
      : width_(width),
        ids_bytes_(aligned_bytes(capacity * size_of(DType::int64))),
        packet_bytes_(ids_bytes_ + aligned_bytes(capacity * width * size_of(DType::float32))),
        bytes_(empty({group.size(), packet_bytes_}, {.dtype = DType::uint8, .device = group.device()})) {}

  const Tensor& bytes() const { return bytes_; }

  RowSparse rows(int rank, int64_t count) const {
    const int64_t start = rank * packet_bytes_;
    return {reinterpret(bytes_, DType::int64, {count}, start),
            reinterpret(bytes_, DType::float32, {count, width_}, start + ids_bytes_)};
  }

 private:
  int64_t width_;
  int64_t ids_bytes_;
  int64_t packet_bytes_;
  Tensor bytes_;
};

PooledVector<Offer> gather_offers(const dist::Group& group, const Leaf& table) {
  Offer mine = offer_of(table);
  mine.is_capturing = backend(group.device()).runtime.is_capturing();
  if (!mine.is_capturing && mine.rows > 0) mine.rows = sum(table.rows().ids >= 0).item<int64_t>();

  PooledVector<Offer> offers(group.size());
  group.impl().all_gather_bytes(call, offers.data(), &mine, sizeof mine);

  for (int rank = 1; rank < group.size(); ++rank) {
    if (offers[rank].is_capturing == offers[0].is_capturing) continue;
    fail(call, ": of ranks 0 and ", rank, " of '", group.name(), "', only one is capturing; ",
         "give the CapturedStep a group that holds every rank that the step communicates with");
  }
  return offers;
}

Gathered gather_on_gpu(const dist::Group& group, const Leaf& table) {
  Gathered gathered{.offers = gather_offers(group, table), .rows = {}};
  if (gathered.any(&Offer::is_dense)) return gathered;

  int64_t capacity = 0;
  for (const Offer& offer : gathered.offers) {
    capacity = std::max(capacity, offer.rows);
  }

  const Packets packets(group, capacity, table.shape()[1]);
  for (int rank = 0; rank < group.size(); ++rank) {
    gathered.rows.push_back(packets.rows(rank, gathered.offers[rank].rows));
  }

  const RowSparse& mine = gathered.rows[group.rank()];
  if (const int64_t count = mine.ids.numel(); count > 0) {
    mine.ids.copy_(table.rows().ids.slice(0, 0, count));
    mine.values.copy_(table.rows().values.slice(0, 0, count));
  }

  if (capacity > 0) group.impl().all_gather(packets.bytes(), packets.bytes()[group.rank()]);
  return gathered;
}

void sum_used_flags(const dist::Group& group, const Leaf& table) {
  const Tensor used = full({}, table.has_gradient() ? 1 : 0, table.options());
  if (table.has_gradient() && used_flag(table).defined()) used.copy_(used_flag(table));

  group.impl().all_reduce(used);
  used_flag(table) = used;
}

}  // namespace

void sum_table_gradient(const dist::Group& group, Leaf& table) {
  const Gathered gathered =
      group.device().is_cpu() ? gather_on_host(group, table) : gather_on_gpu(group, table);
  if (!gathered.any(&Offer::has_gradient)) return;

  if (gathered.any(&Offer::has_used_flag)) sum_used_flags(group, table);

  if (gathered.any(&Offer::is_dense)) {
    table.make_dense();
    group.impl().all_reduce(table.dense());
  } else {
    table.replace_rows(backend(group.device()).embedding.merge(gathered.rows, table.shape()[0]));
  }
}

}  // namespace tandem::detail
