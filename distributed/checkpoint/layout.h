#pragma once

#include <tandem/distributed/checkpoint/messages.h>

namespace tandem::detail {

/// A tensor, or a run of its elements, and the ranks that hold it. The first of them writes it.
struct Piece {
  std::string item;
  std::string name;
  int64_t offset = 0;
  std::vector<int> holders = {};
  std::string file = {};
};

/// Which rank writes what to which file.
struct Layout {
  std::map<std::string, SavedItem> items;
  std::vector<Piece> pieces;
};

/// The same on every rank. Throws, listing each, if ranks disagree about a tensor or about metadata, or if a
/// tensor's slices do not make up the whole.
Layout plan_layout(const std::vector<Holdings>& holdings);

/// The ranks that hold each tensor of `item`.
std::map<std::string, std::vector<int>> holders_of(const std::vector<Holdings>& holdings,
                                                   const std::string& item);

}  // namespace tandem::detail
