#include "id_sort.h"

#include <bit>
#include <numeric>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>

#include "../parallel.h"

namespace tandem::detail::cpu {
namespace {

/// The counters of a wider digit would crowd the data out of the first cache.
constexpr int widest_digit = 11;

int bits_below(int64_t limit) {
  return std::bit_width(static_cast<uint64_t>(std::max<int64_t>(limit - 1, 1)));
}

}  // namespace

IdSort::IdSort(int64_t capacity, int64_t table_rows)
    : source_bits_(bits_below(capacity)),
      id_bits_(bits_below(table_rows)),
      memory_(empty({2, capacity + 1}, {.dtype = DType::int64})),
      pairs_(static_cast<uint64_t*>(memory_.raw_data())),
      end_(pairs_),
      spare_(pairs_ + capacity + 1) {
  if (source_bits_ + id_bits_ > 64) {
    fail("embedding: ", capacity, " ids at once are too many for a table of ", table_rows, " rows");
  }
}

int64_t IdSort::sort() {
  const int digit_bits = divide_up(id_bits_, divide_up(id_bits_, widest_digit));
  for (int sorted_bits = 0; sorted_bits < id_bits_; sorted_bits += digit_bits) {
    sort_by_digit(source_bits_ + sorted_bits, digit_bits);
  }

  const int64_t size = this->size();
  int64_t groups = 0;
  int64_t previous = -1;

  for (int64_t position = 0; position < size; ++position) {
    const int64_t current = id(position);
    spare_[groups] = position;
    groups += current != previous;
    previous = current;
  }
  spare_[groups] = size;
  return groups_ = groups;
}

void IdSort::sort_by_digit(int shift, int bits) {
  const int64_t size = this->size();
  const uint64_t digits = uint64_t{1} << bits;
  const auto digit_of = [=](uint64_t pair) { return pair >> shift & (digits - 1); };

  int64_t next[1 << widest_digit];
  std::fill_n(next, digits, 0);
  for (int64_t i = 0; i < size; ++i) {
    ++next[digit_of(pairs_[i])];
  }
  std::exclusive_scan(next, next + digits, next, int64_t{0});

  for (int64_t i = 0; i < size; ++i) {
    const uint64_t pair = pairs_[i];
    spare_[next[digit_of(pair)]++] = pair;
  }
  std::swap(pairs_, spare_);
  end_ = pairs_ + size;
}

}  // namespace tandem::detail::cpu
