// Takes the flags of `shared_embedding`, and reports what the simulator counts on each rank in the last step:
//
//   gpusim --gpus 8 -- count_main_job --ranks 8 --steps 3 --report counts.json

#include <nlohmann/json.hpp>

#include "gpusim/counters.h"
#include "shared_embedding.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

std::map<std::string, int64_t> counts_so_far() {
  const nlohmann::json counters = nlohmann::json::parse(gpusim::read_counters());
  const auto count = [&](const char* name) { return counters.at(name).get<int64_t>(); };

  int64_t kernel_bytes = 0;
  for (const nlohmann::json& kernel : counters.at("kernels")) {
    kernel_bytes += kernel.at("global_bytes").get<int64_t>();
  }

  return {{"kernel_bytes", kernel_bytes},
          {"kernels", count("kernel_launches_in_graphs") + count("kernel_launches_outside_graphs")},
          {"bytes_sent", count("collective_bytes_sent")},
          {"graph_launches", count("graph_launches")},
          {"allocations", count("allocations") + count("pinned_allocations")},
          {"waits", count("host_synchronisations")}};
}

void count_last_step(const dist::Group& world, const SharedEmbeddingSettings& settings, Report& report) {
  if (!gpusim::is_active() || !world.device().is_cuda()) throw Error("only gpusim's GPUs can be counted");

  const TextTask task = load_text_task(settings.task, settings.seed, settings.memory_per_model());
  Trainer trainer(world, task, settings);

  for (int64_t step = 0; step < settings.steps; ++step) {
    synchronize(world.device());
    gpusim::reset_counters();
    trainer.step(trainer.load());
  }

  // The step's kernels have run only after a wait, which is not the step's own.
  const int64_t waits = counts_so_far().at("waits");
  synchronize(world.device());

  std::map<std::string, int64_t> counts = counts_so_far();
  counts["waits"] = waits;

  for (const auto& [name, count] : counts) {
    report.set(name, world.all_gather(tensor<int64_t>({count})).to_vector<int64_t>());
  }
}

}  // namespace

int main(int argc, char** argv) {
  SharedEmbeddingSettings settings = shared_embedding_settings(argc, argv);
  return run_job(settings,
                 [&](const dist::Group& world, Report& report) { count_last_step(world, settings, report); });
}
