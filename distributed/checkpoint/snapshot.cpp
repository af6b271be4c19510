#include <algorithm>
#include <cstring>
#include <functional>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/checkpoint/layout.h>
#include <tandem/distributed/checkpoint/snapshot.h>
#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {
namespace {

bool holds(const Piece& piece, int rank) {
  return std::binary_search(piece.holders.begin(), piece.holders.end(), rank);
}

bool differs_by_rank(const Layout& layout, const Piece& piece) {
  return !layout.items.at(piece.item).tensors.at(piece.name).ranks.empty();
}

Tensor mean_of(const std::vector<Tensor>& values) {
  std::vector<double> sums(values.front().numel());
  for (const Tensor& value : values) {
    const std::vector<float> terms = value.to_vector();
    std::transform(sums.begin(), sums.end(), terms.begin(), sums.begin(), std::plus());
  }

  std::vector<float> means(sums.size());
  std::transform(sums.begin(), sums.end(), means.begin(), [&](double sum) { return sum / values.size(); });
  return tensor(means).reshape(values.front().shape()).to(values.front().dtype());
}

/// Every rank's values of the tensors that differ by rank, taken out in the order of the layout's pieces.
class RankValues {
 public:
  RankValues(const char* call, const dist::Group& world, const Layout& layout, const States& states) {
    std::string mine;
    bool any_differs = false;

    for (const Piece& piece : layout.pieces) {
      if (!differs_by_rank(layout, piece)) continue;
      any_differs = true;

      if (!holds(piece, world.rank())) continue;
      const Tensor& tensor = states.at(piece.item).at(piece.name);
      mine.append(static_cast<const char*>(tensor.raw_data()), tensor.nbytes());
    }

    if (any_differs) bytes_ = world.impl().all_gather_text(call, mine);
    taken_.resize(bytes_.size());
  }

  /// One for each of the tensor's ranks.
  std::vector<Tensor> take(const SavedTensor& saved) {
    std::vector<Tensor> values;

    for (const int rank : saved.ranks) {
      const Tensor& value = values.emplace_back(empty(saved.shape, {.dtype = saved.dtype}));
      std::memcpy(value.raw_data(), &bytes_[rank][taken_[rank]], value.nbytes());
      taken_[rank] += value.nbytes();
    }
    return values;
  }

 private:
  std::vector<std::string> bytes_;
  std::vector<size_t> taken_;
};

void add_common_piece(Snapshot& snapshot, const Piece& piece, const StateDict& state, bool is_writer) {
  const SavedTensor& saved = snapshot.manifest.items.at(piece.item).tensors.at(piece.name);
  const bool is_whole = saved.files.size() == 1;
  const Tensor tensor = state.at(piece.name).reshape(is_whole ? saved.shape : Shape{-1});

  const std::string title =
      text("'", piece.name, "' of ", piece.item, is_whole ? "" : text(" from element ", piece.offset));
  if (piece.holders.size() > 1) snapshot.replicas.push_back({title, tensor});
  if (!is_writer) return;

  const bool is_per_rank = std::count(state.per_rank.begin(), state.per_rank.end(), piece.name) > 0;
  if (is_floating(tensor.dtype()) && !is_per_rank) snapshot.numbers.push_back({title, tensor});
  snapshot.files[piece.file].tensors[piece.name] = tensor;
}

void add_rank_values(Snapshot& snapshot, const Piece& piece, const std::vector<Tensor>& values) {
  const SavedTensor& saved = snapshot.manifest.items.at(piece.item).tensors.at(piece.name);

  snapshot.files[piece.file].tensors[piece.name] =
      is_floating(saved.dtype) ? mean_of(values) : values.front();
  for (size_t i = 0; i < values.size(); ++i) {
    snapshot.files[saved.ranks_file].tensors[text(saved.ranks[i], "/", piece.name)] = values[i];
  }
}

}  // namespace

Snapshot take_snapshot(const char* call, const dist::Group& world, const std::vector<Tracked>& items,
                       int64_t step) {
  const States on_host = copy_states(items);
  const Layout layout = plan_layout(gather_holdings(call, world, on_host));
  RankValues rank_values(call, world, layout, on_host);

  Snapshot snapshot = {{.step = step, .ranks = world.size(), .items = layout.items}, {}, {}, {}};

  for (const Piece& piece : layout.pieces) {
    const bool is_writer = piece.holders.front() == world.rank();

    if (differs_by_rank(layout, piece)) {
      const std::vector<Tensor> values = rank_values.take(layout.items.at(piece.item).tensors.at(piece.name));
      if (is_writer) add_rank_values(snapshot, piece, values);
    } else if (holds(piece, world.rank())) {
      add_common_piece(snapshot, piece, on_host.at(piece.item), is_writer);
    }
  }

  // So that an item which is in one file can be loaded from that alone.
  for (const Piece& piece : layout.pieces) {
    const auto file = snapshot.files.find(piece.file);
    if (file != snapshot.files.end() && file->second.metadata.empty()) {
      file->second.metadata = on_host.at(piece.item).metadata;
    }
  }
  return snapshot;
}

}  // namespace tandem::detail
