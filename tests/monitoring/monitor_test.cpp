#include <chrono>
#include <thread>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/wait_meter.h>
#include <tandem/distributed/monitor.h>

#include "gpusim/counters.h"
#include "programs.h"
#include "training/costs/jobs.h"

namespace tandem::test {
namespace {

using detail::Awaited;
using detail::Wait;
using nlohmann::json;

void sleep(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

struct AutoencoderRun {
  explicit AutoencoderRun(Words flags, const Words& variables = {}) {
    const ScratchFolder folder;
    flags.insert(flags.begin(), {"autoencoder", "--report", folder.path("report.json")});

    const Outcome outcome = run(flags, variables);
    REQUIRE_MESSAGE(outcome.status == 0, outcome.output);
    output = outcome.output;
    report = json::parse(read_file(folder.path("report.json")));
  }

  std::string output;
  json report;
};

TEST_CASE("a monitor counts its own thread's waits, and one within another once") {
  dist::Monitor monitor{dist::Group()};

  std::thread([] { const Wait wait(Awaited::ranks); }).join();
  {
    const Wait outer(Awaited::data);
    const Wait inner(Awaited::ranks);
    sleep(0.01);
  }
  const Tensor held = empty({1 << 20});
  monitor.step(5);
  monitor.step(0);

  const dist::Summary summary = monitor.summary();
  const dist::RankSummary& rank = summary.ranks.at(0);

  CHECK(summary.steps == 2);
  CHECK(rank.samples == 5);
  CHECK(rank.data_seconds >= 0.01);
  CHECK(rank.others_seconds == 0);
  CHECK(rank.compute_seconds + rank.data_seconds == doctest::Approx(summary.seconds));
  CHECK(rank.peak_bytes >= held.nbytes());
  CHECK_FALSE(rank.utilization);
}

TEST_CASE("getting a batch is waiting for data") {
  data::Loader loader(data::from_tensors({rand({100, 3})}), {.batch_size = 10});
  dist::Monitor monitor{dist::Group()};
  CHECK(monitor.summary().ranks[0].data_seconds == 0);

  loader.next();
  const double after_next = monitor.summary().ranks[0].data_seconds;
  CHECK(after_next > 0);

  for (const data::Batch& batch : loader) {
    monitor.step(batch.size());
  }
  CHECK(monitor.summary().ranks[0].data_seconds > after_next);
}

TEST_CASE("a monitor refuses a second one, and a negative count") {
  {
    dist::Monitor monitor{dist::Group()};
    CHECK_ERROR(dist::Monitor{dist::Group()}, "another one running");
    CHECK_ERROR(monitor.step(-1), "is -1");
    CHECK(detail::waits_are_timed());
  }
  CHECK(dist::Monitor(dist::Group()).summary().steps == 0);
}

TEST_CASE("the slower rank sets the pace, and the others' waits show it") {
  on_ranks(3, [](const dist::Group& world) {
    AutoencoderJob job(world);
    dist::Monitor monitor(world);

    for (int step = 0; step < 2; ++step) {
      if (world.rank() == 1) sleep(1.5);
      job.step(rand({world.rank() + 1, 10}));
      monitor.step(world.rank() + 1);
    }

    const dist::Summary summary = monitor.summary();
    CHECK(summary.pace_setter == 1);
    CHECK(summary.ranks[1].compute_seconds >= 3);
    CHECK(summary.ranks[2].samples == 6);
  });
}

TEST_CASE("a summary reads as a table and a verdict") {
  dist::Summary summary = {
      .steps = 10,
      .seconds = 10,
      .ranks = {{"cuda:0 fast", 300, 5, 1, 4, 2048, 0.5}, {"cuda:1 slower", 100, 9, 0.5, 0.5, 3 << 20}},
      .pace_setter = 1};

  CHECK(to_string(summary) ==
        "rank  device         samples  share  compute  wait: data  wait: others  peak memory  GPU busy\n"
        "   0  cuda:0 fast        300    75%      50%         10%           40%      2.0 KiB       50%\n"
        "   1  cuda:1 slower      100    25%      90%          5%            5%      3.0 MiB         -\n"
        "Rank 1 sets the pace: the others wait for it up to 35% of the time.\n");

  summary.ranks[1] = {"cuda:1", 300, 3, 3.2, 3.8};
  CHECK(contains(to_string(summary), "even. Rank 1 sets the pace, but costs the others only 2%"));
  CHECK(contains(to_string(summary), "Rank 1 waits for data longer than it computes"));

  summary.ranks[1].data_seconds = 0;
  CHECK(contains(to_string(summary), "Communication takes longer than computing"));
}

/// A run of ten seconds, from each rank's team and the seconds that it computed.
dist::Summary run_of(const std::vector<std::pair<std::string, double>>& ranks) {
  dist::Summary summary = {.steps = 10, .seconds = 10};

  for (const auto& [team, busy] : ranks) {
    summary.ranks.push_back(
        {.device = "cpu", .compute_seconds = busy, .others_seconds = 10 - busy, .team = team});
  }
  return summary;
}

json proposal_for(const dist::Summary& summary) {
  return json::parse(json_text(summary)).value("proposal", json());
}

TEST_CASE("a summary proposes the team sizes that even the load") {
  dist::Summary summary = run_of({{"lstm", 9}, {"lstm", 9}, {"bag", 3}, {"bag", 3}});

  // Each rank would work for 6 seconds, and the second that all wait stays.
  CHECK(proposal_for(summary)["teams"] == json{{"lstm", 3}, {"bag", 1}});
  CHECK(proposal_for(summary)["together"] == false);
  CHECK(proposal_for(summary)["speedup"].get<double>() == doctest::Approx(10.0 / 7));
  CHECK(contains(to_string(summary),
                 "ranks as 3 for 'lstm', 1 for 'bag' could make the run up to 43% faster.\n"));
  CHECK(contains(to_string(summary), "   3  cpu     bag "));

  // Making batches is a team's work too.
  std::swap(summary.ranks[0].compute_seconds, summary.ranks[0].data_seconds);
  CHECK(proposal_for(summary)["speedup"].get<double>() == doctest::Approx(10.0 / 7));

  const dist::Summary three = run_of({{"a", 10}, {"b", 1.6}, {"b", 1.6}, {"c", 1.5}, {"c", 1.5}});
  CHECK(proposal_for(three)["teams"] == json{{"a", 3}, {"b", 1}, {"c", 1}});
}

TEST_CASE("where no division is even, a summary proposes all models on every rank") {
  const dist::Summary summary = run_of({{"lstm", 10}, {"bag", 1}});

  CHECK(proposal_for(summary)["together"] == true);
  CHECK_FALSE(proposal_for(summary).contains("teams"));
  CHECK(
      contains(to_string(summary), "Training all models on every rank could make the run up to 82% faster"));

  // Three ranks for the LSTM would gain a half, and this gains nearly twice that.
  CHECK(proposal_for(run_of({{"lstm", 10}, {"lstm", 10}, {"bag", 0.2}, {"bag", 0.2}}))["together"] == true);
}

TEST_CASE("a summary proposes nothing that would not pay") {
  dist::Summary simulated = run_of({{"a", 9}, {"b", 1}}), unstarted = simulated;
  simulated.simulated = true;
  unstarted.steps = 0;

  for (const dist::Summary& summary : {
           simulated,
           unstarted,
           run_of({{"a", 9}, {"b", 8}}),                      // nearly even
           run_of({{"a", 1.5}, {"b", 0.1}}),                  // bound by communication
           run_of({{"a", 9}, {"a", 1}, {"b", 5}, {"b", 5}}),  // a straggler within a team
           run_of({{"", 9}, {"", 1}}),                        // no teams
           run_of({{"a", 0}, {"b", 0}}),
       }) {
    CAPTURE(to_string(summary));
    CHECK(proposal_for(summary).is_null());
    CHECK_FALSE(contains(to_string(summary), "faster"));
  }
}

TEST_CASE("every rank's summary names every rank's team") {
  on_ranks(3, [](const dist::Group& world) {
    const dist::Summary summary = dist::Monitor(world, world.split(world.rank() == 1 ? "b" : "a")).summary();

    CHECK(summary.ranks[0].team + summary.ranks[1].team + summary.ranks[2].team == "aba");
    CHECK(json::parse(json_text(summary))["ranks"][1]["team"] == "b");
  });
}

TEST_CASE("waits that no stamp timed are estimated from those that one did") {
  using detail::extrapolate;
  const detail::HostWaits sampled = {.count = 10, .seconds = 1};

  // Hidden behind queued work; felt in full, with a stall that no sample met; followed by a copy.
  CHECK(extrapolate(sampled, 0, {.count = 90, .seconds = 9}) == 0);
  CHECK(extrapolate(sampled, 1, {.count = 90, .seconds = 50}) == 50);
  CHECK(extrapolate(sampled, 3, {.count = 90, .seconds = 9}) == 27);
  CHECK(extrapolate({}, 0, {.count = 1, .seconds = 1}) == 0);
}

TEST_CASE("a slower GPU can take a smaller part of each batch, and the result stays the same") {
  const Words flags = {"--device", "cpu", "--epochs", "1", "--ranks"};
  const auto with = [&](const Words& more) {
    Words all = flags;
    all.insert(all.end(), more.begin(), more.end());
    return all;
  };

  const AutoencoderRun alone(with({"1"}));
  const AutoencoderRun unequal(with({"2", "--parts", "3,1"}));

  CHECK(alone.report["samples"] == json{6400});
  CHECK(unequal.report["samples"] == json{4800, 1600});
  CHECK(unequal.report["summary"]["ranks"][1]["others_seconds"] > 0);
  CHECK(unequal.report["loss"].get<double>() ==
        doctest::Approx(alone.report["loss"].get<double>()).epsilon(1e-6));
  CHECK(contains(unequal.output, "sets the pace"));
}

TEST_CASE("parts that do not fit the ranks are refused") {
  const Outcome too_few = run({"autoencoder", "--device", "cpu", "--ranks", "2", "--parts", "1"});
  CHECK(too_few.status == 1);
  CHECK(contains(too_few.output, "one number for each rank, which makes 2, but has 1"));

  for (const char* parts : {"1,", "0,1", "1,,2", "1.5,1", "9999999999"}) {
    CHECK(run({"autoencoder", "--parts", parts}).status == 2);
  }
}

TEST_CASE("a wait counts only while the GPU has nothing else to do" * doctest::test_suite("gpu")) {
  const bool is_simulated = detail::is_simulated(device_name(device()));
  const Tensor square = is_simulated ? ones({8, 8}, here()) : ones({8192, 8192}, here());
  matmul(square, square);

  const auto summary_behind = [&](int products) {
    dist::Monitor monitor{dist::Group(device())};
    for (int i = 0; i < products; ++i) {
      matmul(square, square);
    }
    {
      const Wait wait(Awaited::data);
      sleep(0.02);
    }
    return monitor.summary();
  };

  const dist::Summary idle = summary_behind(0);
  const dist::Summary busy = summary_behind(20);
  CHECK(idle.simulated == is_simulated);

  if (is_simulated) {
    CHECK_FALSE(contains(json_text(idle), "seconds"));
    CHECK_FALSE(contains(to_string(idle), "compute"));
  } else {
    CHECK(idle.ranks[0].data_seconds > 0.015);
    CHECK(busy.ranks[0].data_seconds < busy.seconds / 50);
  }
}

TEST_SUITE("simulated-gpus") {
  json counters_over(int steps, const std::function<void()>& step) {
    synchronize(device());
    gpusim::reset_counters();

    for (int i = 0; i < steps; ++i) {
      step();
    }
    return json::parse(gpusim::read_counters());
  }

  TEST_CASE("every replay times its wait for other ranks, even if the step was captured before") {
    on_ranks(2, [](const dist::Group& world) {
      AutoencoderJob job(world);
      dist::CapturedStep step(world, [&](const Tensor& rows) { return job.step(rows); });
      const Tensor rows = rand({8, 10}, here());

      const auto kernels_in_graph = [&] {
        counters_over(2, [&] { step(rows); });
        return counters_over(1, [&] { step(rows); })["kernel_launches_in_graphs"].get<int>();
      };
      const int untimed = kernels_in_graph();

      const detail::WaitMeter meter(device());
      CHECK(kernels_in_graph() == untimed + 2);

      // The simulator's clock moves by a microsecond at each reading. A step waits on the host, and in the
      // graph. Every fourth compares the ranks' updates too.
      const double before = meter.seconds(Awaited::ranks);
      counters_over(12, [&] { step(rows); });
      CHECK(std::lround(1e6 * (meter.seconds(Awaited::ranks) - before)) == 2 * 12 + 3);
      CHECK(meter.seconds(Awaited::data) == 0);
    });
  }

  TEST_CASE("a monitored step neither waits nor allocates, and few short ones get stamps") {
    dist::Monitor monitor{dist::Group(device())};
    const auto step = [&] {
      const Wait wait(Awaited::data);
      monitor.step(1);
    };

    const json counts = counters_over(1000, step);
    CHECK(counts["host_synchronisations"] == 0);
    CHECK(counts["host_queries"] == 0);
    CHECK(counts["allocations"] == 0);
    CHECK(counts["kernel_launches_outside_graphs"] < 1000);
  }

  TEST_CASE("a step cannot be counted inside its graph") {
    dist::Monitor monitor{dist::Group(device())};
    dist::CapturedStep step(device(), [&] { monitor.step(1); });

    step();
    CHECK_ERROR(step(), "call it after the captured step");
  }

  TEST_CASE("NVML adds each GPU's utilisation") {
    setenv("LD_PRELOAD", TANDEM_MOCK, 1);

    on_ranks(2, [](const dist::Group& world) {
      const dist::Monitor monitor(world);
      dist::Summary summary = monitor.summary();

      for (int tries = 0; tries < 600 && !(summary.ranks[0].utilization && summary.ranks[1].utilization);
           ++tries) {
        sleep(0.1);
        summary = monitor.summary();
      }
      CHECK(summary.ranks[0].utilization.value_or(0) == doctest::Approx(0.1));
      CHECK(summary.ranks[1].utilization.value_or(0) == doctest::Approx(0.2));
    });
    unsetenv("LD_PRELOAD");
  }

  TEST_CASE("a profiler sees a step's ranges, and a simulated run shows no times in its summary") {
    const AutoencoderRun run({"--epochs", "1", "--batch", "3200"}, {"NVTX_INJECTION64_PATH=" TANDEM_MOCK});
    INFO(run.output);

    for (const char* range : {"<wait for data>", "<wait for ranks>", "<captured step>", "<backward>",
                              "<optimizer step>", "</>"}) {
      CHECK(contains(run.output, range));
    }
    CHECK(contains(run.output, "simulated, so there are no times"));
    CHECK(run.report["samples"] == json{3200, 3200});
    CHECK_FALSE(contains(run.output, "steps/s"));
    CHECK_FALSE(contains(run.report.dump(), "second"));
  }
}

}  // namespace
}  // namespace tandem::test
