#include <set>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

struct RoutingCase {
  int64_t slots, table_rows, owners;
  int64_t padding_id = detail::no_id;
  int64_t spare_columns = 0;
};

/// Two lookups in one table, and what routing must make of them.
class RoutedIds {
 public:
  explicit RoutedIds(const RoutingCase& table)
      : table_(table), ids_(sample(table.slots, 3, DType::int64, 0, table.table_rows)) {
    std::vector<std::set<int64_t>> of_owner(table.owners);
    for (const double id : ids_) {
      if (id != table.padding_id) of_owner[static_cast<int64_t>(id) % table.owners].insert(id);
    }

    const bool has_padding = table.padding_id != detail::no_id;
    const size_t most = std::ranges::max_element(of_owner, {}, &std::set<int64_t>::size)->size();
    capacity_ = static_cast<int64_t>(most) + has_padding + table.spare_columns;

    for (int64_t owner = 0; owner < table.owners; ++owner) {
      for (int64_t place = owner * capacity_ + has_padding; const int64_t id : of_owner[owner]) {
        place_of_[id] = place++;
      }
    }
    if (has_padding) place_of_[table.padding_id] = table.padding_id % table.owners * capacity_;

    const int64_t half = table.slots / 2;
    lookups_ = {on_device({ids_.begin(), ids_.begin() + half}, {half}, DType::int32),
                on_device({ids_.begin() + half, ids_.end()}, {table.slots - half, 1}, DType::int64)};
    local_ids_.emplace(Shape{table.slots}, DType::int32);
    wanted_.emplace(Shape{table.owners, capacity_}, DType::int32);
  }

  detail::Route route() const {
    return {lookups_, local_ids_->tensor(), wanted_->tensor(), table_.table_rows, table_.padding_id};
  }

  void check() const {
    Values wanted(table_.owners * capacity_, -1);
    for (const auto& [id, place] : place_of_) {
      const int64_t row = id / table_.owners;
      wanted[place] = row;
    }

    CHECK_EQUAL(*wanted_, wanted);
    CHECK_EQUAL(*local_ids_, generate(table_.slots, [&](int64_t slot) { return place_of_.at(ids_[slot]); }));
  }

 private:
  RoutingCase table_;
  Values ids_;
  int64_t capacity_;
  std::map<int64_t, int64_t> place_of_;

  std::vector<Tensor> lookups_;
  std::optional<Guarded> local_ids_;
  std::optional<Guarded> wanted_;
};

void check_routes(const std::vector<RoutingCase>& cases) {
  const std::vector<RoutedIds> tables(cases.begin(), cases.end());
  std::vector<detail::Route> routes(tables.size());
  std::ranges::transform(tables, routes.begin(), &RoutedIds::route);

  kernels().routing.route(routes);
  std::ranges::for_each(tables, &RoutedIds::check);
}

}  // namespace

TEST_CASE("route gives each owner its distinct rows in order, and each id its place") {
  for (const int64_t slots : {0, 1, 9, 700}) {
    INFO(slots, " slots");
    check_routes({{slots, 1, 2}});
    check_routes({{slots, 50, 3, /*padding_id=*/4},
                  {slots, 1000, 8, detail::no_id, /*spare_columns=*/5},
                  {0, 5, 2, 0}});
  }
}

TEST_CASE("route takes more ids than one block sorts, and more rows than one sort has keys") {
  check_routes({{17'000, 100'000, 7, /*padding_id=*/0}});
  check_routes({{40, 2'000'000'000, 4}, {40, 2'000'000'000, 2}, {40, 2'000'000'000, 3}});
}

TEST_CASE("an owner without room for its rows is a fault") {
  const RoutedIds table({30, 20, 2, detail::no_id, /*spare_columns=*/0});
  detail::Route route = table.route();
  route.wanted = empty({2, route.capacity() - 1}, route.wanted.options());

  CHECK_ERROR((kernels().routing.route({&route, 1}), synchronize(device())),
              "need more rows than were counted");

  const Tensor cut_off[] = {on_device({-1}, {1}, DType::int64), on_device({5}, {1}, DType::int64)};
  CHECK_NOTHROW((kernels().routing.check_unused({cut_off, 1}), synchronize(device())));
  CHECK_ERROR((kernels().routing.check_unused(cut_off), synchronize(device())),
              "need more rows than were counted");
}
