#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/row_demand.h>

namespace tandem::detail {
namespace {

thread_local Reservations::Recording* current_recording = nullptr;

/// Appends the ids that `seen` has no bit for yet, and sets their bits.
template <class Id>
int64_t* append_unseen(int64_t* out, uint64_t* seen, const Tensor& ids, const RowDemand& demand) {
  const auto rows = static_cast<uint64_t>(demand.table_rows);
  const auto padding = static_cast<uint64_t>(demand.padding_id);

  for (const Id given : std::span(ids.data<const Id>(), ids.numel())) {
    // Whether an id is new, or padding, is too random for a branch.
    const uint64_t id = std::min(static_cast<uint64_t>(int64_t{given}), rows);
    const uint64_t bit = static_cast<uint64_t>(id < rows && id != padding) << id % 64;

    *out = static_cast<int64_t>(id);
    out += (bit & ~seen[id / 64]) != 0;
    seen[id / 64] |= bit;
  }
  return out;
}

int64_t slots_of(const RowDemand& demand) {
  int64_t slots = 0;
  for (const Tensor& ids : demand.host_ids) {
    slots += ids.numel();
  }
  return slots;
}

/// A count of random ids varies by about its square root. Four of those are added, so that a graph is seldom
/// outgrown, and the result is one of 16 sizes to a doubling.
int64_t size_class_above(int64_t count) {
  const auto roomy = static_cast<uint64_t>(count + 4 * std::sqrt(count) + 4);
  const uint64_t unit = std::max<uint64_t>(1, std::bit_floor(roomy) / 16);
  return static_cast<int64_t>((roomy + unit - 1) / unit * unit);
}

}  // namespace

int64_t RowDemand::count() const {
  const Tensor distinct = empty({slots_of(*this) + 1}, {.dtype = DType::int64});
  PooledVector<int64_t> of_owner(owners);

  // A bit for each row. They are all clear between calls, so the time does not depend on the table's size.
  thread_local std::vector<uint64_t> seen;
  seen.resize(std::max<size_t>(seen.size(), table_rows / 64 + 1));

  int64_t* end = distinct.data<int64_t>();
  for (const Tensor& ids : host_ids) {
    const auto append = ids.dtype() == DType::int32 ? append_unseen<int32_t> : append_unseen<int64_t>;
    end = append(end, seen.data(), ids.contiguous(), *this);
  }

  for (const int64_t id : std::span(distinct.data<int64_t>(), end)) {
    seen[id / 64] = 0;
    ++of_owner[id % owners];
  }
  return std::ranges::max(of_owner);
}

int64_t worst_case_rows(int64_t slots, int64_t table_rows, int64_t owners) {
  return std::min(slots, (table_rows + owners - 1) / owners);
}

Reservations::Recording::Recording(Reservations& reservations, const GraphInputs& inputs)
    : reservations_(reservations), inputs_(inputs), earlier_rows_(std::exchange(reservations.rows_, {})) {
  reservations.demands_.clear();
  current_recording = this;
}

Reservations::Recording::~Recording() {
  current_recording = nullptr;
}

std::optional<int64_t> Reservations::Recording::reserve(const RowDemand& demand) {
  const auto follows_inputs = [&](const Tensor& ids) { return ids.numel() == 0 || inputs_.mirrors(ids); };
  if (!std::ranges::all_of(demand.host_ids, follows_inputs)) return std::nullopt;

  const size_t index = reservations_.rows_.size();
  const int64_t earlier = index < earlier_rows_.size() ? earlier_rows_[index] : 0;
  const int64_t most = worst_case_rows(slots_of(demand), demand.table_rows, demand.owners);

  reservations_.demands_.push_back(demand);
  return reservations_.rows_.emplace_back(
      std::min(most, std::max(earlier, size_class_above(demand.count()))));
}

bool Reservations::suffice() const {
  return std::ranges::equal(demands_, rows_, std::less_equal(), &RowDemand::count);
}

std::optional<int64_t> room_for(const RowDemand& demand, Device device) {
  if (!backend(device).runtime.is_capturing()) return demand.count();
  return current_recording ? current_recording->reserve(demand) : std::nullopt;
}

}  // namespace tandem::detail
