#include <algorithm>
#include <cstring>
#include <functional>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/distributed/checkpoint/layout.h>
#include <tandem/distributed/checkpoint/snapshot.h>
#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {
namespace {

bool has_large_shard_on_cpu(const StateDict& state) {
  constexpr int64_t large = 1 << 20;

  return std::ranges::any_of(state.tensors, [&](const auto& entry) {
    const auto& [name, tensor] = entry;
    return !tensor.device().is_cuda() && tensor.nbytes() >= large &&
           (state.slices.contains(name) || rows_in(state, name));
  });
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

      if (!piece.is_held_by(world.rank())) continue;
      const Tensor& tensor = states.at(piece.item).at(piece.name);
      mine.append(static_cast<const char*>(tensor.raw_data()), tensor.nbytes());
    }

    if (any_differs) bytes_ = world.impl().all_gather_text(call, mine);
    taken_.resize(bytes_.size());
  }

  /// One for each of the tensor's `ranks`, if it has any.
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

void add_common_piece(Contents& contents, const Piece& piece, const SavedTensor& saved,
                      const StateDict& state, bool is_writer) {
  const bool is_whole = saved.files.size() == 1;
  const Tensor& held = state.at(piece.name);
  const Tensor tensor = saved.is_interleaved ? held : held.reshape(is_whole ? saved.shape : Shape{-1});

  const std::string start = text(saved.is_interleaved ? " from row " : " from element ", piece.offset);
  const std::string title = text("'", piece.name, "' of ", piece.item, is_whole ? "" : start);
  if (piece.holders.size() > 1) contents.replicas.push_back({title, tensor});
  if (!is_writer) return;

  if (is_floating(tensor.dtype()) && !piece.is_per_rank) contents.numbers.push_back({title, tensor});
  contents.files[piece.file].tensors[piece.name] = tensor;
}

void add_rank_values(Contents& contents, const Piece& piece, const SavedTensor& saved,
                     const std::vector<Tensor>& values) {
  contents.files[piece.file].tensors[piece.name] =
      is_floating(saved.dtype) ? mean_of(values) : values.front();
  for (size_t i = 0; i < values.size(); ++i) {
    contents.files[saved.ranks_file].tensors[text(saved.ranks[i], "/", piece.name)] = values[i];
  }
}

}  // namespace

Snapshot take_snapshot(const char* call, const dist::Group& world, const std::vector<Tracked>& items,
                       int64_t step) {
  States states = states_of(items);
  for (auto& [item, state] : states) {
    state = with_own_runs(std::move(state));
  }

  const Layout layout = plan_layout(gather_holdings(call, world, states));
  Snapshot snapshot = {{.step = step, .ranks = world.size(), .items = layout.items}};

  HostCopies copies;
  States on_host;
  std::map<std::string, Contents*> contents_of;

  for (const auto& [item, state] : states) {
    const bool is_borrowed = has_large_shard_on_cpu(state);
    on_host[item] = is_borrowed ? copies.borrow(state) : copies.copy(state);
    contents_of[item] = is_borrowed ? &snapshot.borrowed : &snapshot.copied;
  }

  RankValues rank_values(call, world, layout, on_host);
  for (const Piece& piece : layout.pieces) {
    const SavedTensor& saved = layout.items.at(piece.item).tensors.at(piece.name);
    const std::vector<Tensor> values = rank_values.take(saved);
    if (!piece.is_held_by(world.rank())) continue;

    Contents& contents = *contents_of.at(piece.item);
    const StateDict& state = on_host.at(piece.item);
    const bool is_writer = piece.holders.front() == world.rank();

    if (values.empty()) add_common_piece(contents, piece, saved, state, is_writer);
    if (!is_writer) continue;
    if (!values.empty()) add_rank_values(contents, piece, saved, values);

    // So that an item which is in one file can be loaded from that alone.
    if (StateDict& file = contents.files[piece.file]; file.metadata.empty()) file.metadata = state.metadata;
  }
  return snapshot;
}

}  // namespace tandem::detail
