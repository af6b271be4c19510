#include "doctor.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include <tandem/core/internal/environment.h>
#include <tandem/distributed/init.h>

#include "show.h"

namespace tandem::tools {
namespace {

constexpr int cpu_ranks = 2;

int be_probe(const std::string& name, int argument) {
  try {
    name == "kernels" ? check_kernels(argument) : try_ranks(argument, /*on_gpus=*/name == "gpu-ranks");
    return 0;
  } catch (const std::exception& error) {
    return dist::report_failure(error);
  }
}

void try_all_together(const Machine& machine, double timeout, Trials& trials) {
  const int gpus = static_cast<int>(trials.sound_gpus.size());

  // Within a cluster's job too, the probe starts ranks of its own.
  std::vector<std::string> variables = {
      "RANK=", "WORLD_SIZE=", "OMPI_COMM_WORLD_RANK=", "MPI_LOCALRANKID=", "SLURM_STEP_NUM_TASKS="};

  if (gpus == 0) {
    trials.ranks = run_probe("cpu-ranks", cpu_ranks, timeout, variables);
    return;
  }
  if (gpus < std::ssize(machine.gpus)) {
    variables.push_back("CUDA_VISIBLE_DEVICES=" + visible_devices_for(machine, trials.sound_gpus));
  }

  trials.ranks = run_probe("gpu-ranks", gpus, timeout, variables);
  if (trials.ranks.failure.empty() || gpus == 1 || detail::environment_variable("NCCL_P2P_DISABLE") == "1")
    return;

  // If this helps, the fault lies in the direct links between the GPUs.
  variables.emplace_back("NCCL_P2P_DISABLE=1");
  ProbeOutcome second_try = run_probe("gpu-ranks", gpus, timeout, variables);
  if (second_try.failure.empty()) {
    trials.failure_with_peer_access = std::exchange(trials.ranks, std::move(second_try)).failure;
  }
}

}  // namespace

int doctor(const DoctorOptions& options) {
  if (!options.probe.empty()) return be_probe(options.probe, options.probe_argument);

  const auto say = [&](const std::string& lines) {
    if (!options.json) std::fputs(lines.c_str(), stdout);
    std::fflush(stdout);
  };

  const Machine machine = look_at_machine();
  say(machine_text(machine));

  Trials trials;
  for (const VisibleGpu& gpu : machine.gpus) {
    const ProbeOutcome outcome = run_probe("kernels", gpu.device.index(), options.timeout);
    say(kernels_text(gpu.device, outcome));

    trials.kernels.push_back(outcome);
    if (outcome.failure.empty()) trials.sound_gpus.push_back(gpu.device);
  }

  try_all_together(machine, options.timeout, trials);
  say(ranks_text(trials));

  const std::vector<Finding> findings = diagnose(machine, trials);
  say(findings_text(findings));
  if (options.json) std::fputs(json_text(machine, trials, findings).c_str(), stdout);

  return std::ranges::count(findings, Severity::problem, &Finding::severity) > 0 ? 1 : 0;
}

}  // namespace tandem::tools
