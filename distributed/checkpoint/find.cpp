#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/checkpoint/find.h>
#include <tandem/distributed/checkpoint/folder.h>
#include <tandem/distributed/checkpoint/item_reader.h>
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

/// Each byte is read by one rank: large files are cut into parts, and all parts are dealt out in turn.
std::string damage_in_files(const char* call, const dist::Group& world, const Found& found,
                            const std::set<std::string>& files) {
  constexpr int64_t smallest_part = 256 << 10;
  const auto parts_of = [&](const std::string& file) {
    return std::clamp<int64_t>(found.manifest.files.at(file).bytes / smallest_part, 1, world.size());
  };

  std::vector<SavedFile> mine;
  int64_t turn = 0;

  const auto measure_mine = [&] {
    for (const std::string& file : files) {
      for (int64_t part = 0; part < parts_of(file); ++part) {
        if (turn++ % world.size() != world.rank()) continue;
        mine.push_back(measure_part(found.checkpoint, found.manifest, file, part, parts_of(file)));
      }
    }
  };
  if (std::string damage = gather_problems(call, world, problem_in(measure_mine)); !damage.empty())
    return damage;

  mine.resize(turn / world.size() + 1);
  std::vector<SavedFile> all(mine.size() * world.size());
  world.impl().all_gather_bytes(call, all.data(), mine.data(), mine.size() * sizeof(SavedFile));

  turn = 0;
  for (const std::string& file : files) {
    std::vector<SavedFile> parts;
    for (; std::ssize(parts) < parts_of(file); ++turn) {
      parts.push_back(all[turn % world.size() * mine.size() + turn / world.size()]);
    }

    std::string damage = damage_in(found.checkpoint, found.manifest, file, parts);
    if (!damage.empty()) return damage;
  }
  return "";
}

/// The items are dealt out in turn.
std::string damage_in_items(const char* call, const dist::Group& world, const Found& found,
                            const std::string& item) {
  std::string damage;
  int turn = 0;

  for (const auto& [name, saved] : found.manifest.items) {
    const bool is_mine = (item.empty() || name == item) && turn++ % world.size() == world.rank();
    if (is_mine && damage.empty()) damage = damage_in_headers(found.checkpoint, saved);
  }
  return gather_problems(call, world, damage);
}

/// Reads the manifest and checks the files. Returns the same damage on all ranks.
std::string examine(const char* call, const dist::Group& world, const std::string& item, Found& found) {
  std::string damage;
  try {
    found.manifest = read_manifest(found.checkpoint);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& error) {
    damage = error.what();
  }

  damage = gather_problems(call, world, damage);
  if (damage.empty()) damage = damage_in_files(call, world, found, files_of(found.manifest, item));
  return damage.empty() ? damage_in_items(call, world, found, item) : damage;
}

}  // namespace

std::optional<Found> find_whole_checkpoint(const char* call, const dist::Group& world,
                                           const std::string& path, const std::string& item) {
  Found found;
  std::string lines;

  for (const std::string& checkpoint : agreed_checkpoints(call, world, path)) {
    found.checkpoint = checkpoint;
    const std::string damage = examine(call, world, item, found);
    if (damage.empty()) return found;

    found.newer.push_back({checkpoint, damage});
    lines += "\n  " + damage;
  }

  if (lines.empty()) return std::nullopt;
  fail(call, ": no checkpoint in ", path, " is usable, and none was changed:", lines);
}

}  // namespace tandem::detail
