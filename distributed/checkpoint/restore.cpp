#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/checkpoint/folder.h>
#include <tandem/distributed/checkpoint/item_reader.h>
#include <tandem/distributed/checkpoint/layout.h>
#include <tandem/distributed/checkpoint/restore.h>
#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {
namespace {

namespace fs = std::filesystem;

/// The first rank's view of the folder, as paths on this rank.
std::vector<std::string> agreed_checkpoints(const char* call, const dist::Group& world,
                                            const std::string& path) {
  std::string names;
  const auto list = [&] {
    const std::vector<std::string> checkpoints = list_checkpoints(path);
    if (checkpoints.empty() && !list_damaged(path).empty()) {
      fail(path, " holds only checkpoints that were found damaged, such as ", list_damaged(path).front(),
           "; to start afresh, move them away");
    }

    for (const std::string& checkpoint : checkpoints) {
      names += checkpoint == path ? "\n" : fs::path(checkpoint).filename().string() + "\n";
    }
  };

  const std::string problem = gather_problems(call, world, world.rank() == 0 ? problem_in(list) : "");
  if (!problem.empty()) fail(call, ": ", problem);

  std::vector<std::string> checkpoints;
  std::istringstream lines(world.impl().all_gather_text(call, names).front());
  for (std::string name; std::getline(lines, name);) {
    checkpoints.push_back(name.empty() ? path : (fs::path(path) / name).string());
  }
  return checkpoints;
}

std::set<std::string> files_of(const Manifest& manifest, const std::string& item) {
  std::set<std::string> files;

  for (const auto& [item_name, saved] : manifest.items) {
    if (!item.empty() && item_name != item) continue;

    for (const auto& [name, tensor] : saved.tensors) {
      files.insert(tensor.files.begin(), tensor.files.end());
      if (!tensor.ranks_file.empty()) files.insert(tensor.ranks_file);
    }
  }
  return files;
}

/// Reads the manifest and this rank's share of the files, and returns the first damage.
std::string examine(const dist::Group& world, const std::string& item, Found& found) {
  try {
    found.manifest = read_manifest(found.checkpoint);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }

  int index = 0;
  for (const std::string& file : files_of(found.manifest, item)) {
    if (index++ % world.size() != world.rank()) continue;
    if (std::string damage = damage_in(found.checkpoint, found.manifest, file); !damage.empty())
      return damage;
  }
  return "";
}

/// "weight" of "weight.exp_avg"
std::string stem_of(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

/// Picks what one rank is given of one item.
class Portion {
 public:
  Portion(const std::vector<Holdings>& holdings, const std::string& item, int rank)
      : holders_(holders_of(holdings, item)), rank_(rank) {
    for (const auto& [name, ranks] : holders_) {
      holders_by_stem_[stem_of(name)].insert(ranks.begin(), ranks.end());
    }
  }

  StateDict read(const std::string& checkpoint, const SavedItem& saved, const StateDict& present) const {
    ItemReader reader(checkpoint, saved);
    StateDict state = {.metadata = saved.metadata};

    for (const auto& [name, tensor] : saved.tensors) {
      if (!includes(name)) continue;

      const bool is_own = !tensor.ranks.empty() && present.tensors.contains(name);
      state.tensors[name] = is_own ? own_value(reader, name, tensor, present) : reader.whole(name);
    }
    return state;
  }

 private:
  /// State that does not exist yet, as an optimizer's moments, goes where its siblings are. What has no place
  /// goes to every rank, whose object may then call it unexpected.
  bool includes(const std::string& name) const {
    if (holders_.contains(name)) return position_among_holders(name) < holders_.at(name).size();

    const auto siblings = holders_by_stem_.find(stem_of(name));
    return siblings == holders_by_stem_.end() || siblings->second.contains(rank_);
  }

  /// On another number of ranks, statistics become their mean. Random streams and other integers have none:
  /// they are dealt out in order, and a rank that comes too late keeps what it has.
  Tensor own_value(ItemReader& reader, const std::string& name, const SavedTensor& saved,
                   const StateDict& present) const {
    if (is_floating(saved.dtype) && holders_.at(name).size() != saved.ranks.size()) return reader.whole(name);

    const size_t position = position_among_holders(name);
    return position < saved.ranks.size() ? reader.of_rank(name, saved.ranks[position]) : present.at(name);
  }

  size_t position_among_holders(const std::string& name) const {
    const std::vector<int>& ranks = holders_.at(name);
    return std::find(ranks.begin(), ranks.end(), rank_) - ranks.begin();
  }

  std::map<std::string, std::vector<int>> holders_;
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

}  // namespace

std::optional<Found> find_whole_checkpoint(const char* call, const dist::Group& world,
                                           const std::string& path, const std::string& item) {
  Found found;
  std::string lines;

  for (const std::string& checkpoint : agreed_checkpoints(call, world, path)) {
    found.checkpoint = checkpoint;
    const std::string damage = gather_problems(call, world, examine(world, item, found));
    if (damage.empty()) return found;

    found.newer.push_back({checkpoint, damage});
    lines += "\n  " + damage;
  }

  if (lines.empty()) return std::nullopt;
  fail(call, ": no checkpoint in ", path, " is usable, and none was changed:", lines);
}

void restore(const char* call, const dist::Group& world, const Found& found,
             const std::vector<Tracked>& items) {
  const States present = copy_states(items);
  const std::vector<Holdings> holdings = gather_holdings(call, world, present);
  std::string lines = untracked_items(found.manifest, holdings);
  std::vector<Tracked> loaded;

  for (const Tracked& item : items) {
    const auto saved = found.manifest.items.find(item.name);
    if (saved == found.manifest.items.end()) {
      lines += text("\n", item.name, " is tracked, but is not in the checkpoint");
      continue;
    }

    const std::string problem = problem_in([&] {
      const Portion portion(holdings, item.name, world.rank());
      item.object->load_state_dict(portion.read(found.checkpoint, saved->second, present.at(item.name)));
      loaded.push_back(item);
    });
    if (!problem.empty()) lines += text("\n", item.name, ": ", problem);
  }

  std::string problems = gather_problems(call, world, lines);
  if (problems.empty()) return;

  // Only loading tells whether a state fits, so what did fit has to be undone.
  for (const Tracked& item : loaded) {
    const std::string problem = problem_in([&] { put_back(item, present.at(item.name)); });
    if (!problem.empty()) problems += text("\n", item.name, " keeps the checkpoint's state: ", problem);
  }
  fail(call, ": ", found.checkpoint, " does not fit this program:", problems.starts_with('\n') ? "" : " ",
       problems);
}

}  // namespace tandem::detail
