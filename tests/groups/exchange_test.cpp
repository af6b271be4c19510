#include "groups.h"

using namespace tandem;
using namespace tandem::test;
using detail::GroupImpl;
using detail::Parcel;
using dist::Group;

namespace {

/// Exchanges `count` parcels between every two ranks, of `size_of_parcel(from, to, index)` elements.
void check_exchange(const Group& world, int count,
                    const std::function<int64_t(int, int, int)>& size_of_parcel) {
  const auto parcel = [&](int from, int to, int index) {
    return pattern(from + 3 * to + index, size_of_parcel(from, to, index),
                   index % 2 ? DType::uint8 : DType::int64);
  };

  for (const bool overlaps : {false, true}) {
    std::vector<Parcel> sends;
    std::vector<Parcel> receives;

    for (int index = 0; index < count; ++index) {
      for (int peer = 0; peer < world.size(); ++peer) {
        sends.push_back({peer, parcel(world.rank(), peer, index).to(world.device())});
        receives.push_back({peer, parcel(peer, world.rank(), index).fill_(99).to(world.device())});
      }
    }

    if (overlaps) {
      // The call keeps its own hold on the lists and the tensors.
      const detail::Handle call =
          world.impl().start_exchange("test", std::exchange(sends, {}), std::vector(receives));
      GroupImpl::wait(call);
    } else {
      world.impl().exchange("test", sends, receives);
    }

    for (size_t i = 0; i < receives.size(); ++i) {
      CHECK_EQUAL(receives[i].tensor, parcel(receives[i].peer, world.rank(), i / world.size()));
    }
  }
}

}  // namespace

TEST_CASE("an exchange matches the parcels between every two ranks in order") {
  const auto body = [](const Group& world) {
    check_exchange(world, 0, {});
    check_exchange(world, 12, [](int from, int to, int index) { return (from + 2 * to + index) % 5; });

    // More than one group of NCCL's should hold, on all routes but those to the first rank.
    check_exchange(world, 30, [](int, int to, int index) { return to == 0 && index > 1 ? 0 : index % 7; });

    // Routes that are empty, that ride in the opening, and that take several messages, side by side.
    check_exchange(world, 3, [](int from, int to, int index) {
      return std::array{20001 + index, 0, 1001}[(from + 2 * to) % 3];
    });
  };

  for (const int ranks : {1, 2, 3}) {
    on_ranks(ranks, body, with_deadline());
  }
}

TEST_CASE("an exchange counts ranks within the team, and one may have no parcels") {
  const auto body = [](const Group& world) {
    const Group team = world.split(world.rank() == 0 ? "one" : "three");
    if (team.size() == 1) return;

    const Tensor values = pattern_on(team, 7);
    const Parcel parcel = {2 - team.rank(), values};
    const std::span<const Parcel> sends(&parcel, team.rank() == 2);
    const std::span<const Parcel> receives(&parcel, team.rank() == 0);

    team.impl().exchange("test", sends, receives);
    CHECK_EQUAL(values, pattern(team.rank() == 1 ? 1 : 2, 7));
  };
  on_ranks(4, body, with_deadline());
}

TEST_CASE("parcels that do not fit are an error on every rank, after which the group still works") {
  const auto body = [](const Group& world) {
    const auto exchange = [&](const std::vector<int64_t>& sent, const std::vector<int64_t>& expected) {
      std::vector<Parcel> parcels = {{0, empty({0})}};
      for (const int64_t count : world.rank() == 1 ? sent : expected) {
        if (world.rank() > 0) parcels.push_back({3 - world.rank(), zeros({count})});
      }
      world.rank() == 1 ? world.impl().exchange("fetch", parcels, {})
                        : world.impl().exchange("fetch", {}, parcels);
    };

    CHECK_ERROR(exchange({1, 2}, {2, 1}),
                "fetch on 'world': rank 1 sends parcels of [4, 8] bytes to rank 2, which expects [8, 4]");
    CHECK_ERROR(exchange({50000}, {}), "parcels of [200000] bytes to rank 2, which expects []");
    CHECK_ERROR(exchange({3}, {50000}), "which expects [200000]");
    CHECK_ERROR(world.rank() == 0 ? world.barrier() : exchange({3}, {3}), "ranks 1 and 2: fetch on 'world'");
    exchange({3, 0}, {3});
  };
  on_ranks(3, body, with_deadline());

  const Parcel parcel = {0, zeros({2})};
  CHECK_ERROR(Group().impl().exchange("fetch", {&parcel, 1}, {}), "a parcel of 8 bytes, and expects 0");
}
