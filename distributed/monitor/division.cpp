#include <algorithm>

#include <tandem/distributed/monitor/division.h>

namespace tandem::detail {
namespace {

/// A smaller gain is within the error of the estimate.
constexpr double worthwhile = 1.1;

std::vector<TeamLoad> loads_of(const dist::Summary& summary) {
  std::vector<TeamLoad> teams;

  for (const dist::RankSummary& rank : summary.ranks) {
    auto team = std::ranges::find(teams, rank.team, &TeamLoad::name);
    if (team == teams.end()) team = teams.insert(team, {.name = rank.team});

    team->ranks += 1;
    team->work += rank.compute_seconds + rank.data_seconds;
  }
  return teams;
}

TeamLoad& busiest(std::vector<TeamLoad>& teams) {
  return *std::ranges::max_element(teams, {}, &TeamLoad::work_per_rank);
}

/// Each team gets one rank, and each further rank goes to the team that is then the busiest.
void deal_ranks(std::vector<TeamLoad>& teams, size_t ranks) {
  for (TeamLoad& team : teams) {
    team.ranks = 1;
  }
  for (size_t dealt = teams.size(); dealt < ranks; ++dealt) {
    busiest(teams).ranks += 1;
  }
}

}  // namespace

std::optional<Division> better_division(const dist::Summary& summary) {
  std::vector<TeamLoad> teams = loads_of(summary);
  if (summary.simulated || summary.steps == 0 || teams.size() < 2) return {};

  double all_work = 0;
  for (const TeamLoad& team : teams) {
    all_work += team.work;
  }

  const double rest = summary.seconds - busiest(teams).work_per_rank();
  deal_ranks(teams, summary.ranks.size());

  const double in_teams = summary.seconds / (rest + busiest(teams).work_per_rank());
  const double together = summary.seconds / (rest + all_work / static_cast<double>(summary.ranks.size()));

  // Together is always even, but reduces each model's gradients over all ranks.
  const bool teams_pay = in_teams > worthwhile;
  if (together > worthwhile * (teams_pay ? in_teams : 1)) return Division{.teams = {}, .speedup = together};
  if (teams_pay) return Division{.teams = teams, .speedup = in_teams};
  return {};
}

}  // namespace tandem::detail
