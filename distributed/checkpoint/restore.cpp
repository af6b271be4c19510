#include <algorithm>
#include <set>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/checkpoint/item_reader.h>
#include <tandem/distributed/checkpoint/layout.h>
#include <tandem/distributed/checkpoint/own_options.h>
#include <tandem/distributed/checkpoint/restore.h>

namespace tandem::detail {
namespace {

/// "weight" of "weight.exp_avg"
std::string stem_of(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

/// Picks what one rank is given of one item.
class Portion {
 public:
  Portion(const std::vector<Holdings>& holdings, const std::string& item, int rank) : rank_(rank) {
    for (const auto& [name, ranks] : holders_of(holdings, item)) {
      holders_[name].insert(ranks.begin(), ranks.end());
      holders_by_stem_[stem_of(name)].insert(ranks.begin(), ranks.end());
    }
  }

  /// With stand-ins for what is in the files.
  StateDict open(ItemReader& reader, const SavedItem& saved, const StateDict& present) const {
    StateDict state = {.metadata = saved.metadata};

    // What has no place goes to every rank, whose object may then call it unexpected.
    for (const auto& [name, tensor] : saved.tensors) {
      const std::set<int>* takers = takers_of(name);
      if (takers != nullptr && !takers->contains(rank_)) continue;

      const bool is_own = takers != nullptr && !tensor.ranks.empty();
      state.tensors[name] =
          is_own ? own_value(reader, name, tensor, *takers, present) : reader.whole(name, tensor);
    }
    return state;
  }

 private:
  /// State that does not exist yet, as an optimizer's moments, goes where its siblings are.
  const std::set<int>* takers_of(const std::string& name) const {
    if (holders_.contains(name)) return &holders_.at(name);

    const auto siblings = holders_by_stem_.find(stem_of(name));
    return siblings == holders_by_stem_.end() ? nullptr : &siblings->second;
  }

  /// On another number of ranks, statistics become their mean. Random streams and other integers have none:
  /// they are dealt out in order, and a rank that comes too late keeps what it has.
  Tensor own_value(ItemReader& reader, const std::string& name, const SavedTensor& saved,
                   const std::set<int>& takers, const StateDict& present) const {
    const bool is_dealt = !is_floating(saved.dtype) && present.tensors.contains(name);
    if (takers.size() != saved.ranks.size() && !is_dealt) return reader.whole(name, saved);

    const size_t position = std::distance(takers.begin(), takers.find(rank_));
    return position < saved.ranks.size() ? reader.of_rank(name, saved, saved.ranks[position])
                                         : present.at(name).detach().to(Device::cpu()).clone();
  }

  std::map<std::string, std::set<int>> holders_;
  std::map<std::string, std::set<int>> holders_by_stem_;
  int rank_;
};

/// Going on would drop them from all later checkpoints.
std::string untracked_items(const Manifest& manifest, const std::vector<Holdings>& holdings) {
  std::string lines;

  for (const auto& entry : manifest.items) {
    const auto tracks_it = [&](const Holdings& of_rank) { return of_rank.contains(entry.first); };
    if (std::none_of(holdings.begin(), holdings.end(), tracks_it)) {
      lines += text("\n", entry.first, " is in the checkpoint, but no rank tracks it");
    }
  }
  return lines;
}

/// One item on its way from the checkpoint to its object.
struct Arrival {
  Tracked item;
  const StateDict& present;

  /// Without one, only loading tells whether the state fits, so that may have to be undone.
  StateCheck check;
  StateDict undo = {};
  bool is_loaded = false;

  StateDict stand_ins = {};

  void load() {
    item.object().load_state_dict(check ? stand_ins : with_values(stand_ins, present));
    is_loaded = true;
  }
};

std::vector<Arrival> arrivals_for(const std::vector<Tracked>& items, const States& present) {
  std::vector<Arrival> arrivals;
  HostCopies copies;

  for (const Tracked& item : items) {
    Arrival& arrival = arrivals.emplace_back(Arrival{item, present.at(item.name), check_of(item.object())});
    if (!arrival.check) arrival.undo = copies.copy(arrival.present);
  }
  return arrivals;
}

/// What `work` throws for `item`, as a line of a message.
template <class Work>
std::string line_for(const Tracked& item, const Work& work) {
  const std::string problem = problem_in(work);
  return problem.empty() ? "" : text("\n", item.name, ": ", problem);
}

}  // namespace

void restore(const char* call, const dist::Group& world, const Found& found,
             const std::vector<Tracked>& items, const std::vector<std::string>& may_change,
             const std::string& refusal) {
  const States present = states_of(items);
  const std::vector<Holdings> holdings = gather_holdings(call, world, present);
  std::string lines = untracked_items(found.manifest, holdings);

  ItemReader reader(found.checkpoint);
  std::vector<Arrival> arrivals = arrivals_for(items, present);

  for (Arrival& arrival : arrivals) {
    const Tracked& item = arrival.item;
    const auto saved = found.manifest.items.find(item.name);
    if (saved == found.manifest.items.end()) {
      lines += text("\n", item.name, " is tracked, but is not in the checkpoint");
      continue;
    }

    lines += line_for(item, [&] {
      arrival.stand_ins =
          Portion(holdings, item.name, world.rank()).open(reader, saved->second, arrival.present);
      keep_own_options(item, may_change, arrival.present, arrival.stand_ins);
      arrival.check ? arrival.check(arrival.stand_ins) : arrival.load();
    });
  }

  const auto give_up = [&](const char* what, const std::string& problems) {
    fail(call, ": ", found.checkpoint, what, problems.starts_with('\n') ? "" : " ", problems);
  };

  if (std::string problems = gather_problems(call, world, lines) + refusal; !problems.empty()) {
    for (const Arrival& arrival : arrivals) {
      if (!arrival.is_loaded) continue;

      const std::string problem = problem_in([&] { put_back(arrival.item, arrival.undo); });
      if (!problem.empty())
        problems += text("\n", arrival.item.name, " keeps the checkpoint's state: ", problem);
    }
    give_up(" does not fit this program:", problems);
  }

  // An object may build on those that were tracked before it, as a schedule does on its optimizer. So from
  // the first that was only checked, all are loaded in their order, some for the second time.
  const auto first_checked = std::ranges::find(arrivals, false, &Arrival::is_loaded);
  for (auto next = first_checked; next != arrivals.end(); ++next) {
    lines += line_for(next->item, [&] { next->load(); });
  }

  const std::string problems = gather_problems(call, world, lines);
  if (!problems.empty()) give_up(" fits, but was loaded only in part:", problems);
}

}  // namespace tandem::detail
