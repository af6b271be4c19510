// A step of `shared_embedding` on WordNet's glosses: with the making of its batches and without, and in each
// layout.

#include "main_job.h"

#include "harness/cycle.h"

namespace tandem::bench {
namespace {

void default_case(Suite& suite, const examples::TextTask& task) {
  const std::unique_ptr<Trainer> trainer = checked_trainer(suite, task, main_job_settings(suite));

  Cycle<examples::Batches> loaded([&] { return trainer->load(); });
  std::vector<Variant> variants = {
      {.work = [&] { trainer->step(trainer->load()); }},
      {.name = "without loading", .work = [&] { trainer->step(loaded.next()); }}};

  // A CPU's speed drifts, so one rank takes turns with all of them. The others wait meanwhile.
  std::optional<Trainer> alone;
  const auto step_alone = [&] {
    if (alone) alone->step(alone->load());
  };

  if (suite.device().is_cpu() && suite.world().size() > 1) {
    if (suite.world().rank() == 0) alone.emplace(dist::Group(suite.device()), task, main_job_settings(suite));
    variants.push_back({.name = "one rank", .work = step_alone});
  }
  suite.measure(variants);
}

void layouts_case(Suite& suite, const examples::TextTask& task) {
  examples::SharedEmbeddingSettings settings = main_job_settings(suite);
  std::vector<Variant> variants;

  for (const std::string tables : {"replicated", "sharded"}) {
    for (const bool together : {false, true}) {
      settings.layout = {.tables = tables, .together = together};

      const std::shared_ptr<Trainer> trainer = checked_trainer(suite, task, settings);
      variants.push_back({.name = tables + (together ? ", together" : ", two teams"),
                          .work = [trainer] { trainer->step(trainer->load()); }});
    }
  }
  suite.measure(variants);
}

}  // namespace

void run_benchmarks(Suite& suite) {
  const examples::TextTask task = examples::load_text_task();

  const bool is_threaded = suite.device().is_cpu() && num_threads() > 1;
  const std::string threads = is_threaded ? " on " + std::to_string(num_threads()) + " threads" : "";

  suite.run("main job" + threads, [&] { default_case(suite, task); });
  if (suite.world().size() > 1) suite.run("main job's layouts" + threads, [&] { layouts_case(suite, task); });
}

}  // namespace tandem::bench
