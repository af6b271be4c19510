#pragma once

#include <vector>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/runtime.h>
#include <tandem/core/state.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {

/// Finds out, within a few steps, if the ranks of a group update a parameter differently. Nothing here waits
/// for the device.
///
/// The hosts compare their Treatments. Where one has a doubt, as after a write by hand, they also compare a
/// window of the values, which moves on each time and is read whenever it arrives.
class UpdateCheck {
 public:
  explicit UpdateCheck(dist::Group holders);

  const dist::Group& holders() const { return holders_; }

  /// In one order on all ranks.
  void add(const NamedTensor& parameter);

  /// Collective, once in each step. Throws on all holders, or on none.
  void step();

 private:
  struct Watched {
    NamedTensor named;
    std::shared_ptr<Treatment> treatment;
    std::optional<uint64_t> edits = {};
    int64_t next_window = 0;
    int64_t compared_in_doubt = 0;

    void count_window(int64_t length);
  };

  struct Window {
    size_t parameter;
    int64_t length;
  };

  struct Report;

  Report report();
  static bool is_in_doubt(const Watched& parameter);
  void choose_windows();
  void download_windows();
  PooledVector<uint64_t> window_hashes(const Tensor& values) const;

  std::string differing_treatments() const;
  std::string differing_windows() const;

  dist::Group holders_;
  std::vector<Watched> parameters_;
  int64_t steps_ = 0;

  std::unique_ptr<Download> download_;
  PooledVector<Window> windows_;  ///< Those on their way.
  Tensor collected_;              ///< Their values, in the step before the download.
};

}  // namespace tandem::detail
