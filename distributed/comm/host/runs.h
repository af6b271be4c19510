#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace tandem::detail {

/// Bytes that lie in one run of memory or in several, and are used up from the front.
template <class Byte>
class Runs {
 public:
  using Run = std::span<Byte>;

  Runs() = default;
  Runs(Byte* data, size_t size) : first_(data, size), size_(size) {}

  template <class Other>
  Runs(std::span<Other> run) : Runs(run.data(), run.size()) {}

  /// The list must outlive the result.
  static Runs of(std::span<const Run> list) {
    Runs runs;
    runs.others_ = list;
    for (const Run& run : list) {
      runs.size_ += run.size();
    }
    return runs;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// Removes and returns up to `most` bytes, as far as they are contiguous. There must be some.
  Run take(size_t most) {
    while (first_.empty()) {
      first_ = others_.front();
      others_ = others_.subspan(1);
    }

    const Run taken = first_.first(std::min(most, first_.size()));
    first_ = first_.subspan(taken.size());
    size_ -= taken.size();
    return taken;
  }

  /// Removes as many bytes as `to` holds, and copies them there with `write(place, run)`.
  template <class Write>
  void copy_to(std::span<std::byte> to, Write write) {
    while (!to.empty()) {
      const Run run = take(to.size());
      write(to.data(), run);
      to = to.subspan(run.size());
    }
  }

  void copy_to(std::span<std::byte> to) {
    copy_to(to, [](std::byte* place, Run run) { std::copy(run.begin(), run.end(), place); });
  }

  /// Overwrites as many bytes as `from` holds, and removes them.
  void fill_from(std::span<const std::byte> from) {
    while (!from.empty()) {
      const Run run = take(from.size());
      std::copy_n(from.begin(), run.size(), run.begin());
      from = from.subspan(run.size());
    }
  }

 private:
  Run first_;
  std::span<const Run> others_;
  size_t size_ = 0;
};

using Source = Runs<const std::byte>;
using Sink = Runs<std::byte>;

/// One message to a peer, and the place for one from it, which may be shorter if it is a call's opening.
/// Either may be empty.
struct Swap {
  int peer;
  Source out;
  Sink in;
};

}  // namespace tandem::detail
