#include <set>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/checkpoint/layout.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {
namespace {

std::string kind_of(const HeldTensor& tensor) {
  return text(tensor.dtype, " ", Shape(tensor.shape), tensor.is_per_rank ? " (per rank)" : "",
              tensor.stride > 1 ? text(" (sharded over ", tensor.stride, " ranks)") : "");
}

const HeldTensor* held_as(const Holdings& holdings, const TensorName& tensor) {
  const auto item = holdings.find(tensor.item);
  if (item == holdings.end()) return nullptr;

  const auto found = item->second.tensors.find(tensor.name);
  return found == item->second.tensors.end() ? nullptr : &found->second;
}

/// How many ranks know `other`, if it is the same as `tensor` on all holders of that. Otherwise 0.
int reach_of(const std::vector<Holdings>& holdings, const TensorName& other, const TensorName& tensor) {
  int reach = 0;

  for (const Holdings& of_rank : holdings) {
    const HeldTensor* held = held_as(of_rank, tensor);
    const HeldTensor* twin = held_as(of_rank, other);

    if (held != nullptr && (twin == nullptr || *twin != *held)) return 0;
    if (twin != nullptr) ++reach;
  }
  return reach;
}

/// Lays out one item. What is wrong with it goes to `problems`, a line for each.
class ItemPlanner {
 public:
  ItemPlanner(const std::vector<Holdings>& holdings, TensorNames& names, const std::string& item,
              std::string& problems)
      : holdings_(holdings), names_(names), item_(item), problems_(problems) {}

  /// Tables that are stored under another name go to `twins`, and have no files yet.
  void add_to(Layout& layout, std::map<TensorName, TensorName>& twins) {
    merge_metadata();
    for (const auto& [name, holders] : holders_of(holdings_, item_)) {
      describe_tensor(name, holders);

      if (held(holders.front(), name).stride == 1) {
        cut_into_runs(name, holders);
      } else if (const TensorName widest = names_.widest({item_, name}); widest != TensorName{item_, name}) {
        twins[{item_, name}] = widest;
      } else {
        cut_into_rows(name, holders);
      }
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

      if (other.dtype != first.dtype || other.shape != first.shape || other.stride != first.stride ||
          other.is_per_rank != first.is_per_rank) {
        complain(name, "is ", kind_of(first), " on rank ", holders.front(), ", but ", kind_of(other),
                 " on rank ", rank);
      }
    }
  }

  void cut_into_runs(const std::string& name, const std::vector<int>& holders) {
    const Shape& shape = saved_.tensors[name].shape;
    const int64_t elements = checked_numel("Checkpoint", shape);

    std::map<std::pair<int64_t, int64_t>, std::vector<int>> holders_by_run;
    for (const int rank : holders) {
      const HeldTensor& tensor = held(rank, name);
      if (Shape(tensor.shape) != shape || tensor.stride > 1) return;  // reported already
      if (tensor.count > 0 || elements == 0) holders_by_run[{tensor.offset, tensor.count}].push_back(rank);
    }

    int64_t covered = 0;
    for (const auto& [run, ranks] : holders_by_run) {
      if (run.first != covered) {
        return complain(name, "has a slice on rank ", ranks.front(), " that starts at element ", run.first,
                        ", not ", covered);
      }
      pieces_.push_back({.item = item_,
                         .name = name,
                         .offset = run.first,
                         .holders = ranks,
                         .is_per_rank = held(ranks.front(), name).is_per_rank});
      covered += run.second;
    }
    if (covered != elements) complain(name, "has ", elements, " elements, but its slices have ", covered);
  }

  void cut_into_rows(const std::string& name, const std::vector<int>& holders) {
    SavedTensor& saved = saved_.tensors[name];
    const int64_t stride = held(holders.front(), name).stride;

    std::map<int64_t, std::vector<int>> holders_by_first_row;
    for (const int rank : holders) {
      holders_by_first_row[held(rank, name).offset].push_back(rank);
    }

    // Owners that have no row write nothing.
    for (int64_t first = 0; first < std::min(stride, saved.shape[0]); ++first) {
      if (!holders_by_first_row.contains(first)) {
        return complain(name, "lacks ", rows_text({saved.shape[0], first, stride}), ", since only ",
                        ranks_text(holders), " gave it; all ", stride,
                        " owners must give the table under one name");
      }
      pieces_.push_back(
          {.item = item_, .name = name, .offset = first, .holders = holders_by_first_row[first]});
    }
    saved.is_interleaved = saved.shape[0] > 1;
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
  TensorNames& names_;
  const std::string& item_;
  std::string& problems_;

  SavedItem saved_;
  std::vector<Piece> pieces_;
};

}  // namespace

Layout plan_layout(const std::vector<Holdings>& holdings) {
  Layout layout;
  TensorNames names(holdings);
  std::map<TensorName, TensorName> twins;
  std::string problems;

  for (const Holdings& of_rank : holdings) {
    for (const auto& [item, held] : of_rank) {
      if (!layout.items.contains(item)) ItemPlanner(holdings, names, item, problems).add_to(layout, twins);
    }
  }

  if (!problems.empty()) fail("the ranks' states do not fit together:", problems);

  for (const auto& [twin, stored] : twins) {
    SavedTensor& saved = layout.items[twin.item].tensors[twin.name];
    saved = layout.items[stored.item].tensors[stored.name];
    if (stored.name != twin.name) saved.stored_as = stored.name;
  }
  return layout;
}

TensorNames::TensorNames(const std::vector<Holdings>& holdings)
    : holdings_(holdings), by_identity_(holdings.size()) {}

TensorName TensorNames::widest(const TensorName& tensor) {
  int holder = 0;
  while (held_as(holdings_[holder], tensor) == nullptr) {
    ++holder;
  }

  TensorName widest;
  int most = 0;

  for (const TensorName& other : names_on(holder, held_as(holdings_[holder], tensor)->identity)) {
    const int reach = reach_of(holdings_, other, tensor);
    if (reach <= most) continue;

    widest = other;
    most = reach;
  }
  return widest;
}

const std::vector<TensorName>& TensorNames::names_on(int rank, int64_t identity) {
  auto& names = by_identity_[rank];
  if (!names.empty()) return names.at(identity);

  for (const auto& [item, held] : holdings_[rank]) {
    for (const auto& [name, tensor] : held.tensors) {
      names[tensor.identity].push_back({item, name});
    }
  }
  return names.at(identity);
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
