#pragma once

#include <tandem/core/internal/kernels/embedding.h>

namespace tandem::detail {

/// A leaf's row-sparse gradient. It stays a list of terms until someone asks for the sum, since a built-in
/// optimizer sums as it updates.
class RowGradient {
 public:
  using List = std::span<RowGradient* const>;

  explicit RowGradient(const Tensor& table);

  bool is_empty() const { return received_ == 0 && !is_summed_; }
  void clear();

  /// Nothing is copied: see `borrowed`.
  void add(const RowTerms& terms);
  void add(const RowSparse& rows);

  /// From now on this is the gradient, so it may be changed in place. Undefined if there is none.
  const RowSparse& sum();

  /// The sorted terms, or null if they have been summed.
  const TableTerms* unsummed();

  /// The terms, which may need sorting. A sum is its own one term.
  const TableTerms& as_terms();

  void move_to(Device device);

  // These do ahead, in launches that the gradients share, what the calls above would do one by one.

  static void sort_all(List gradients);
  static void sum_all(List gradients);

  // A backward pass knows from its start which ids will come. What came before must have been summed.

  void expect(const Tensor& ids, int64_t padding_id);

  /// Starts to sort what is expected. The result must be dropped by the end of the pass.
  static PooledVector<std::shared_ptr<void>> sort_aside(List gradients);
  void stop_expecting();

  /// Appends the tensors that are yet to be read. No one else has these handles, but their memory may be
  /// another tensor's too.
  void borrowed(PooledVector<Tensor*>& tensors);

  Device device() const { return device_; }

 private:
  bool expects(const RowTerms& terms) const;
  bool is_being_recorded() const;
  void follow_replays();
  void reopen();
  void drop_terms();

  Device device_;
  TableTerms table_;
  size_t received_ = 0;  ///< The terms after these are only expected.
  RowSparse sum_;
  bool is_summed_ = false;

  // Each replay of a graph rewrites the terms that were received during its capture, which outdates whatever
  // was made of them outside it.

  std::shared_ptr<const uint64_t> last_launch_;
  uint64_t launch_seen_ = 0;
  bool graph_sorts_ = false;
};

}  // namespace tandem::detail
