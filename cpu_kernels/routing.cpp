#include <bit>

#include "embedding/id_sort.h"
#include "families.h"
#include "table.h"

namespace tandem::detail::cpu {
namespace {

void route_one(const Route& route) {
  const int64_t owners = route.owners();
  const int64_t capacity = route.capacity();
  const bool has_padding = route.padding_id != no_id;
  const auto padding_row = static_cast<int32_t>(route.padding_row());

  int32_t* wanted = route.wanted.data<int32_t>();
  int32_t* local_ids = route.local_ids.data<int32_t>();
  std::fill_n(wanted, route.wanted.numel(), -1);
  std::fill_n(local_ids, route.local_ids.numel(), padding_row);
  if (has_padding) wanted[padding_row] = static_cast<int32_t>(route.padding_id / owners);

  // A key has the owner above the row.
  const int row_bits = std::bit_width<uint64_t>(route.most_rows_of_owner());
  IdSort pairs(route.local_ids.numel(), owners << row_bits);
  int64_t slot = 0;

  for (const Tensor& given : route.ids) {
    const Tensor ids = given.contiguous();

    with_ids(ids, [&](const auto* id) {
      check_ids(id, ids.numel(), route.table_rows, no_id);

      for (const auto* end = id + ids.numel(); id != end; ++id) {
        const int64_t row = quotient(*id, owners);
        pairs.add_if(*id != route.padding_id, (*id - row * owners) << row_bits | row, slot++);
      }
    });
  }

  int64_t owner = -1;
  int64_t column = 0;

  for (int64_t group = 0, groups = pairs.sort(); group < groups; ++group, ++column) {
    const int64_t key = pairs.id(pairs.start(group));
    if (key >> row_bits != owner) column = has_padding;
    if (column >= capacity) throw Error(overflow_message());

    owner = key >> row_bits;
    const auto place = static_cast<int32_t>(owner * capacity + column);
    wanted[place] = static_cast<int32_t>(key - (owner << row_bits));

    for (int64_t position = pairs.start(group); position < pairs.start(group + 1); ++position) {
      local_ids[pairs.source(position)] = place;
    }
  }
}

class Router final : public RoutingKernels {
 public:
  void route(std::span<const Route> routes) override { std::ranges::for_each(routes, route_one); }

  void check_unused(std::span<const Tensor> ids) override {
    for (const Tensor& id : ids) {
      if (*id.data<int64_t>() != RowSparse::unused) throw Error(overflow_message());
    }
  }
};

}  // namespace

std::unique_ptr<RoutingKernels> make_routing_kernels() {
  return std::make_unique<Router>();
}

}  // namespace tandem::detail::cpu
