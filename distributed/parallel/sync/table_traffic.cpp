#include <algorithm>
#include <limits>

#include <tandem/distributed/parallel/sync/table_traffic.h>

namespace tandem::detail {
namespace {

constexpr int64_t after_all_buckets = std::numeric_limits<int64_t>::max();

const std::vector<int>& ranks_of(const TableExchange& exchange) {
  return exchange.group().impl().team().ranks;
}

bool awaits_gradient(const Leaf* leaf) {
  return leaf->waiting_for > 0;
}

}  // namespace

void TableTraffic::add(const dist::Group& group, const NamedTensor& table) {
  const auto found = std::ranges::find(exchanges_, group.impl().team().ranks, ranks_of);
  (found == exchanges_.end() ? exchanges_.emplace_back(group) : *found).add(table);
}

void TableTraffic::plan() {
  // Any order will do that all ranks follow.
  std::ranges::sort(exchanges_, {}, ranks_of);

  for (TableExchange& exchange : exchanges_) {
    exchange.check_tables();
  }
}

void TableTraffic::begin(Buckets* buckets, bool may_overlap) {
  buckets_ = buckets;
  may_overlap_ = may_overlap;
  is_started_ = false;
  buckets_when_ready_.reset();

  sources_.clear();
  for (const TableExchange& exchange : exchanges_) {
    exchange.list_sources(sources_);
  }
  if (buckets_ && place_) buckets_->hold_from(*place_);
}

void TableTraffic::on_gradient_ready(const Leaf& leaf, std::span<Leaf* const> others) {
  const auto buckets_started = [&] { return buckets_ ? buckets_->started() : 0; };

  if (std::ranges::find(sources_, &leaf) != sources_.end()) {
    if (is_started_) {
      fail("GradientSync: the table of shape ", leaf.shape(),
           " got gradients from two backward passes, one inside the other, and is reduced already");
    }

    is_nested_ |= buckets_when_ready_.has_value();
    if (std::ranges::none_of(sources_, awaits_gradient)) buckets_when_ready_ = buckets_started();
  }

  if (!may_overlap_ || is_nested_ || is_started_ || !buckets_when_ready_ || !place_) return;

  const bool is_next = !buckets_ || buckets_->is_held();
  if (is_next && std::ranges::any_of(others, awaits_gradient)) start(/*is_overlapped=*/true);
}

void TableTraffic::send() {
  if (!is_empty() && !is_started_) start(/*is_overlapped=*/false);
}

void TableTraffic::start(bool is_overlapped) {
  if (buckets_) buckets_->start_those_before_hold();

  is_started_ = true;
  for (TableExchange& exchange : exchanges_) {
    exchange.start(is_overlapped);
  }

  if (buckets_) buckets_->hold_from(after_all_buckets);
}

void TableTraffic::finish(const dist::Group& team) {
  for (TableExchange& exchange : exchanges_) {
    exchange.finish();
  }
  if (place_ || is_empty()) return;

  const int64_t mine = is_nested_ ? after_all_buckets : buckets_when_ready_.value_or(-1);
  PooledVector<int64_t> places(team.size());
  team.impl().all_gather_bytes("GradientSync::backward", places.data(), &mine, sizeof mine);

  const int64_t latest = std::ranges::max(places);
  place_ = latest < 0 ? after_all_buckets : latest;
}

}  // namespace tandem::detail
