#pragma once

#include <algorithm>

#include <tandem/distributed/checkpoint/messages.h>

namespace tandem::detail {

/// A tensor, or a run of its elements, or one owner's rows, and the ranks that hold it. The first of them
/// writes it.
struct Piece {
  std::string item;
  std::string name;
  int64_t offset = 0;  ///< Its first element or row.
  std::vector<int> holders = {};
  std::string file = {};
  bool is_per_rank = false;

  bool is_held_by(int rank) const { return std::ranges::binary_search(holders, rank); }
};

/// Which rank writes what to which file.
struct Layout {
  std::map<std::string, SavedItem> items;
  std::vector<Piece> pieces;
};

/// The same on every rank. Throws, listing each, if ranks disagree about a tensor or about metadata, or if a
/// tensor's slices or rows do not make up the whole. A sharded table is stored once, under its widest name,
/// so one team's model may contain a table that all ranks own.
Layout plan_layout(const std::vector<Holdings>& holdings);

/// The ranks that hold each tensor of `item`.
std::map<std::string, std::vector<int>> holders_of(const std::vector<Holdings>& holdings,
                                                   const std::string& item);

struct TensorName {
  std::string item;
  std::string name;

  auto operator<=>(const TensorName&) const = default;
};

/// Knows which names the ranks have for one tensor.
class TensorNames {
 public:
  /// `holdings` must outlive it.
  explicit TensorNames(const std::vector<Holdings>& holdings);

  /// Of the names that `tensor` has on all its holders, the first of those that the most ranks know.
  TensorName widest(const TensorName& tensor);

 private:
  const std::vector<TensorName>& names_on(int rank, int64_t identity);

  const std::vector<Holdings>& holdings_;
  std::vector<std::map<int64_t, std::vector<TensorName>>>
      by_identity_;  ///< For each rank, once it is needed.
};

}  // namespace tandem::detail
