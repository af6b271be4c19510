#include <set>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/checkpoint/layout.h>

namespace tandem::detail {
namespace {

std::string kind_of(const HeldTensor& tensor) {
  return text(tensor.dtype, " ", Shape(tensor.shape), tensor.is_per_rank ? " (per rank)" : "");
}

/// Lays out one item. What is wrong with it goes to `problems`, a line for each.
class ItemPlanner {
 public:
  ItemPlanner(const std::vector<Holdings>& holdings, const std::string& item, std::string& problems)
      : holdings_(holdings), item_(item), problems_(problems) {}

  void add_to(Layout& layout) {
    merge_metadata();
    for (const auto& [name, holders] : holders_of(holdings_, item_)) {
      describe_tensor(name, holders);
      cut_into_pieces(name, holders);
    }
    name_files();

    layout.items[item_] = std::move(saved_);
    layout.pieces.insert(layout.pieces.end(), pieces_.begin(), pieces_.end());
  }

 private:
  const HeldTensor& held(int rank, const std::string& name) const {
    return holdings_[rank].at(item_).tensors.at(name);
  }

  template <class... Parts>
  void complain(const std::string& name, const Parts&... parts) {
    problems_ += text("\n  '", name, "' of ", item_, " ", parts...);
  }

  void merge_metadata() {
    std::map<std::string, size_t> first_holder;

    for (size_t rank = 0; rank < holdings_.size(); ++rank) {
      if (!holdings_[rank].contains(item_)) continue;

      for (const auto& [key, value] : holdings_[rank].at(item_).metadata) {
        const size_t first = first_holder.try_emplace(key, rank).first->second;
        const std::string& expected = saved_.metadata.try_emplace(key, value).first->second;

        if (value != expected) {
          complain(key, "is ", expected, " on rank ", first, ", but ", value, " on rank ", rank);
        }
      }
    }
  }

  void describe_tensor(const std::string& name, const std::vector<int>& holders) {
    const HeldTensor& first = held(holders.front(), name);
    SavedTensor& saved = saved_.tensors[name] = {.dtype = first.dtype, .shape = first.shape};

    for (const int rank : holders) {
      const HeldTensor& other = held(rank, name);
      if (other.checksum != first.checksum) saved.ranks = holders;

      if (other.dtype != first.dtype || other.shape != first.shape ||
          other.is_per_rank != first.is_per_rank) {
        complain(name, "is ", kind_of(first), " on rank ", holders.front(), ", but ", kind_of(other),
                 " on rank ", rank);
      }
    }
  }

  void cut_into_pieces(const std::string& name, const std::vector<int>& holders) {
    const Shape& shape = saved_.tensors[name].shape;
    const int64_t elements = checked_numel("Checkpoint", shape);

    std::map<std::pair<int64_t, int64_t>, std::vector<int>> holders_by_run;
    for (const int rank : holders) {
      const HeldTensor& tensor = held(rank, name);
      if (Shape(tensor.shape) != shape) return;  // reported already
      if (tensor.count > 0 || elements == 0) holders_by_run[{tensor.offset, tensor.count}].push_back(rank);
    }

    int64_t covered = 0;
    for (const auto& [run, ranks] : holders_by_run) {
      if (run.first != covered) {
        return complain(name, "has a slice on rank ", ranks.front(), " that starts at element ", run.first,
                        ", not ", covered);
      }
      pieces_.push_back({.item = item_, .name = name, .offset = run.first, .holders = ranks});
      covered += run.second;
    }
    if (covered != elements) complain(name, "has ", elements, " elements, but its slices have ", covered);
  }

  void name_files() {
    std::set<int> writers;
    for (const Piece& piece : pieces_) {
      writers.insert(piece.holders.front());
    }

    for (Piece& piece : pieces_) {
      const int64_t number = 1 + std::distance(writers.begin(), writers.find(piece.holders.front()));
      const std::string stem = writers.size() == 1 ? item_ : text(item_, ".", number, "-of-", writers.size());
      piece.file = stem + ".safetensors";

      SavedTensor& saved = saved_.tensors[piece.name];
      saved.files.push_back(piece.file);
      if (!saved.ranks.empty()) saved.ranks_file = stem + ".ranks.safetensors";
    }
  }

  const std::vector<Holdings>& holdings_;
  const std::string& item_;
  std::string& problems_;

  SavedItem saved_;
  std::vector<Piece> pieces_;
};

}  // namespace

Layout plan_layout(const std::vector<Holdings>& holdings) {
  Layout layout;
  std::string problems;

  for (const Holdings& of_rank : holdings) {
    for (const auto& [item, held] : of_rank) {
      if (!layout.items.contains(item)) ItemPlanner(holdings, item, problems).add_to(layout);
    }
  }

  if (!problems.empty()) fail("the ranks' states do not fit together:", problems);
  return layout;
}

std::map<std::string, std::vector<int>> holders_of(const std::vector<Holdings>& holdings,
                                                   const std::string& item) {
  std::map<std::string, std::vector<int>> holders;

  for (int rank = 0; rank < std::ssize(holdings); ++rank) {
    if (!holdings[rank].contains(item)) continue;

    for (const auto& [name, tensor] : holdings[rank].at(item).tensors) {
      holders[name].push_back(rank);
    }
  }
  return holders;
}

}  // namespace tandem::detail
