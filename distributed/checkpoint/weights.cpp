#include <algorithm>
#include <optional>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/safetensors_index.h>
#include <tandem/core/internal/safetensors_layout.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/distributed/checkpoint.h>
#include <tandem/distributed/checkpoint/layout.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/gather_rows.h>

// Ordinary weights files, to and from ranks that each hold a part.
namespace tandem::detail {
namespace {

class Export {
 public:
  Export(const dist::Group& group, const StateDict& state)
      : group_(group),
        state_(state),
        holdings_(gather_holdings(call, group, {{item, state}})),
        layout_(plan_layout(holdings_)),
        names_(holdings_) {
    for (const Piece& piece : layout_.pieces) {
      senders_[piece.name].push_back(piece.holders.front());
    }
  }

  void write_to(const std::string& path) {
    compare_replicas();
    const SafetensorsLayout file_layout = lay_out_safetensors(whole_state());

    on_writer([&] { file_.emplace(path).write(file_layout.start.data(), std::ssize(file_layout.start)); });
    for (const NamedTensor& stored : file_layout.stored) {
      write_tensor(stored.name);
    }

    on_writer([&] { file_->commit(); });
    throw_if_writer_failed();
  }

 private:
  static constexpr const char* call = "dist::save";
  static constexpr const char* item = "the state";

  const SavedItem& saved() const { return layout_.items.at(item); }

  /// The state as one process would have it, with its ties, but without values.
  StateDict whole_state() {
    StateDict whole = {.metadata = saved().metadata};

    for (const auto& [name, tensor] : saved().tensors) {
      Tensor& outline = whole.tensors[names_.widest({item, name}).name];
      if (!outline.defined()) outline = empty({}, {.dtype = tensor.dtype}).expand(tensor.shape);
      whole.tensors[name] = outline;
    }
    return whole;
  }

  void compare_replicas() const {
    const std::vector<Piece>& pieces = layout_.pieces;
    const auto is_compared = [&](const Piece& piece) {
      return piece.holders.size() > 1 && saved().tensors.at(piece.name).ranks.empty();
    };
    if (std::ranges::none_of(pieces, is_compared)) return;

    std::vector<int64_t> mine(pieces.size()), all(pieces.size() * group_.size());
    for (size_t i = 0; i < pieces.size(); ++i) {
      if (!is_compared(pieces[i]) || !pieces[i].is_held_by(group_.rank())) continue;
      mine[i] = dist::checksum({{pieces[i].name, state_.at(pieces[i].name)}});
    }
    group_.impl().all_gather_bytes(call, all.data(), mine.data(), mine.size() * sizeof(int64_t));

    std::string lines;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const int first = pieces[i].holders.front();

      for (const int rank : pieces[i].holders) {
        if (all[rank * pieces.size() + i] == all[first * pieces.size() + i]) continue;
        lines += text("\n  '", pieces[i].name, "' differs between ranks ", first, " and ", rank);
      }
    }
    if (!lines.empty()) fail(call, ": ranks have different values under one name:", lines);
  }

  void write_tensor(const std::string& stored_name) {
    throw_if_writer_failed();

    const std::string name = names_.widest({item, stored_name}).name;
    const SavedTensor& tensor = saved().tensors.at(name);
    const Tensor mine = state_.tensors.contains(name) ? state_.at(name) : Tensor();
    const std::vector<int>& senders = senders_[name];

    const ChunkReader write = [&](const Tensor& chunk) {
      on_writer([&] { file_->write(chunk.raw_data(), chunk.nbytes()); });
    };
    if (tensor.is_interleaved) {
      return gather_rows_in_chunks(call, group_, senders, mine, tensor.shape, tensor.dtype, write);
    }

    // A run of elements travels as a table that has one owner, and one element in each row.
    for (const int sender : senders) {
      const int64_t count = holdings_[sender].at(item).tensors.at(name).count;
      const Tensor run = sender == group_.rank() ? mine.detach().reshape({count}) : Tensor();

      if (sender != 0) {
        gather_rows_in_chunks(call, group_, {sender}, run, {count}, tensor.dtype, write);
      } else if (run.defined()) {
        for_each_chunk(run, write);
      }
    }
  }

  /// After a failure the writer does nothing more, but stays in step with the others until it can tell them.
  template <class Work>
  void on_writer(const Work& work) {
    if (group_.rank() == 0 && problem_.empty()) problem_ = problem_in(work);
  }

  void throw_if_writer_failed() const {
    const std::string problem = group_.impl().all_gather_text(call, problem_).front();
    if (!problem.empty()) fail(call, ": ", problem);
  }

  const dist::Group& group_;
  const StateDict& state_;
  const std::vector<Holdings> holdings_;
  const Layout layout_;
  TensorNames names_;
  std::map<std::string, std::vector<int>> senders_;  ///< Of each tensor's pieces.

  std::optional<AtomicFile> file_;
  std::string problem_;
};

}  // namespace
}  // namespace tandem::detail

namespace tandem::dist {

using namespace detail;

void save(const Group& group, const StateDict& state, const std::string& path) {
  Export(group, with_own_runs(state)).write_to(path);
}

void load(Stateful& object, const std::string& path) {
  const StateDict stand_ins = open_state(path);
  object.load_state_dict(check_of(object) ? stand_ins : with_values(stand_ins, object.state_dict()));
}

}  // namespace tandem::dist
