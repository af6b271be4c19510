#include <algorithm>
#include <fstream>

#include <tandem/core/internal/environment.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/neighbours.h>

namespace tandem::detail {
namespace {

std::string first_line(const char* path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

}  // namespace

std::string host_identity() {
  return text(first_line("/proc/sys/kernel/hostname"), " (", first_line("/proc/sys/kernel/random/boot_id"),
              ")");
}

Neighbours find_neighbours(GroupImpl& world) {
  const std::vector<std::string> hosts = world.all_gather_text(init_call, host_identity());
  const auto own = hosts.begin() + world.rank();

  std::vector<int> ranks;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (hosts[rank] == *own) ranks.push_back(rank);
  }

  return {.ranks = ranks, .index = static_cast<int>(std::count(hosts.begin(), own, *own))};
}

void share_memory(GroupImpl& world, const Neighbours& neighbours, Mesh& mesh) {
  const std::vector<int>& ranks = neighbours.ranks;
  const bool is_wanted = is_switched_on("TANDEM_SHARED_MEMORY", /*by_default=*/true) && ranks.size() > 1;
  const size_t bytes = is_wanted ? Rings::bytes_for(static_cast<int>(ranks.size())) : 0;

  auto segment = std::make_unique<Segment>();
  const bool is_first = neighbours.index == 0;
  const std::string address =
      world.all_gather_text(init_call, is_wanted && is_first ? segment->create(bytes) : "")[ranks[0]];
  if (is_wanted && !is_first) segment->open(address, bytes);

  const std::string ready = "ready on " + environment_variable("NCCL_HOSTID");
  const std::vector<std::string> answers = world.all_gather_text(init_call, segment->data() ? ready : "");
  segment->withdraw();

  if (std::all_of(ranks.begin(), ranks.end(), [&](int rank) { return answers[rank] == ready; })) {
    mesh.use_rings(std::move(segment), ranks);
  }
}

}  // namespace tandem::detail
