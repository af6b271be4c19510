#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/philox.h>
#include <tandem/data/internal/dataset_impl.h>

namespace tandem::data {

using namespace detail;

namespace {

/// One part of a split, as arithmetic, so that it takes no memory.
struct SplitPart {
  int64_t whole;
  int64_t stretches;
  uint64_t seed;
  bool is_drawn;  ///< It has the sample that is drawn from each stretch, and not the others.

  int64_t size() const { return is_drawn ? stretches : whole - stretches; }

  /// The number that a sample has in the whole dataset. It rises with `index`.
  int64_t operator()(int64_t index) const {
    if (is_drawn) return drawn_from(index);
    if (stretches == 0) return index;

    const auto stretch = static_cast<int64_t>(((__int128_t{index} + 1) * stretches - 1) / size());
    return index + stretch + (index + stretch >= drawn_from(stretch));
  }

  int64_t start_of(int64_t stretch) const {
    return static_cast<int64_t>(__int128_t{stretch} * whole / stretches);
  }

  int64_t drawn_from(int64_t stretch) const {
    constexpr uint64_t stream = 0x73706c6974;  // apart from those of a loader with the same seed

    const RandomBlock random = philox(seed, stretch, stream);
    const uint64_t length = start_of(stretch + 1) - start_of(stretch);
    return start_of(stretch) + static_cast<int64_t>((uint64_t{random[0]} << 32 | random[1]) % length);
  }
};

/// Reads the runs of rows that hold those of the part, and picks them out.
RangeReader reader_of_part(const SplitPart& part, const RowLayout& layout, const RangeReader& read) {
  if (!read) return {};

  constexpr int64_t run_bytes = 2 << 20;
  const int64_t longest_run = std::max<int64_t>(run_bytes / std::max<int64_t>(layout.row_bytes(), 1), 1);

  return [=](int64_t first, const Batch& rows) {
    std::vector<int64_t> picks;

    for (int64_t done = 0; done < rows.size(); done += std::ssize(picks)) {
      const int64_t start = part(first + done);
      picks.clear();

      for (int64_t row = done; row < rows.size(); ++row) {
        const int64_t pick = part(first + row) - start;
        if (pick >= longest_run) break;
        picks.push_back(pick);
      }

      const Batch run = layout.allocate(picks.back() + 1);
      read(start, run);
      layout.gather(rows, done, run, picks);
    }
  };
}

/// While it lives, samples have their numbers in the whole dataset.
class Renumbering {
 public:
  Renumbering(Samples& samples, const SplitPart& part)
      : indices_(samples.mutable_indices()), own_(indices_.begin(), indices_.end()) {
    std::ranges::transform(own_, indices_.begin(), part);
  }

  ~Renumbering() { std::ranges::copy(own_, indices_.begin()); }
  Renumbering(const Renumbering&) = delete;

 private:
  std::span<int64_t> indices_;
  PooledVector<int64_t> own_;
};

Dataset part_of(const Dataset& dataset, const SplitPart& part) {
  DatasetImpl own = dataset.impl();

  own.size = own.source.rows = part.size();
  own.read_stored = reader_of_part(part, own.stored, own.read_stored);
  own.source.read = reader_of_part(part, RowLayout(own.source.fields), own.source.read);

  if (own.write) {
    own.write = [dataset, part](Samples& samples, const Batch& batch) {
      const Renumbering renumbering(samples, part);
      dataset.impl().write(samples, batch);
    };
  }
  if (own.transform) {
    own.transform = [dataset, part](Samples& samples, const Batch& stored_rows) {
      const Renumbering renumbering(samples, part);
      return dataset.impl().transform(samples, stored_rows);
    };
  }
  return Dataset(std::move(own));
}

}  // namespace

DatasetSplit random_split(const Dataset& dataset, int64_t count, uint64_t seed) {
  const int64_t size = dataset.size();
  if (count < 0 || count > size) fail("random_split: cannot choose ", count, " of ", size, " samples");

  // The larger part would have stretches of one sample, which leave nothing to chance.
  const int64_t stretches = std::min(count, size - count);
  const bool draws_chosen = stretches == count;

  return {part_of(dataset, {size, stretches, seed, !draws_chosen}),
          part_of(dataset, {size, stretches, seed, draws_chosen})};
}

}  // namespace tandem::data
