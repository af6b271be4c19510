#pragma once

#include <span>

#include <tandem/autograd/internal/leaf.h>

namespace tandem::detail {

/// Gradients that were taken from their leaves, to be added again once they or the new ones are rescaled.
class SetAside {
 public:
  void take_from(std::span<Leaf* const> leaves);
  void give_back(Leaf& leaf);
  void give_back_all();

  /// Multiplies them by `factor`, and gives them the flag `used`.
  void scale(const Tensor& factor, const Tensor& used);

  void forget(const Leaf& leaf);
  bool holds(const Leaf& leaf) const;

 private:
  struct Entry {
    Leaf* leaf;  ///< Null once it is given back.
    Tensor dense;
    RowSparse rows;
    Tensor used;
  };

  static void give_back(Entry& entry);

  PooledVector<Entry> entries_;
};

}  // namespace tandem::detail
