#include <cmath>
#include <fstream>

#include "programs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// In Criteo's layout, with gaps. Most clicks go with an even number in the first category.
std::string click_log(int rows) {
  const Tensor drawn = Generator(1).integers({rows, 80}, 0, 60);
  auto random = [next = drawn.data<int64_t>()]() mutable { return *next++; };
  std::string log;

  for (int row = 0; row < rows; ++row) {
    const int64_t first = random() % 20;
    log += (first % 2 == 0) == (random() % 10 > 0) ? "1" : "0";

    for (int column = 0; column < 39; ++column) {
      log += column == 13        ? "\t" + std::to_string(123456789 + first)
             : random() % 4 == 0 ? "\t"
                                 : "\t" + std::to_string(random() % 30);
    }
    log += "\n";
  }
  return log;
}

std::string small_click_job(const ScratchFolder& folder, int rows) {
  return "click_model --rows 500 --width 4 --data " + folder.write("train.txt", click_log(rows));
}

}  // namespace

TEST_CASE("click_model learns a log alike on one and three ranks, and resumes bit for bit") {
  const ScratchFolder folder;
  const std::string job = small_click_job(folder, 1000) + " --device cpu --batch 32 --tables 5 --lr 0.2";
  const std::string saving = " --ranks 3 --checkpoint " + folder.path("run");

  const Reported one(job + " --ranks 1");
  const Reported three(job + " --ranks 3 --save " + folder.path("unbroken"));
  CHECK(one["auc"] > 0.8);
  CHECK(std::abs(three["auc"] - one["auc"]) < 1e-3);
  CHECK(!contains(one.output, "synthetic"));

  const Reported first(job + saving + " --epochs 1");
  const Reported resumed(job + saving + " --save " + folder.path("resumed"));
  CHECK(contains(resumed.output, "resuming from step 29,"));
  CHECK(resumed["auc"] == three["auc"]);
  check_same_weights(folder.path("resumed"), folder.path("unbroken"), 0);
}

TEST_CASE("click_model names the line of a log that it cannot use") {
  const ScratchFolder folder;
  const std::string job = "click_model --device cpu --data ";

  check_refused(job + folder.write("a", click_log(20) + "2" + click_log(1).substr(1)), 1,
                "a:21: column 1 is '2', but must be from 0 to 1");
  check_refused(job + folder.write("b", click_log(20) + click_log(1).substr(1)), 1,
                "b:21: column 1 is empty");
  check_refused(job + folder.write("c", click_log(20) + "1\t2\n"), 1, "c:21: this row has 2 cells");
  check_refused(job + folder.write("d", click_log(9)), 1, "needs at least 10 rows");
}

TEST_CASE("click_model streams a log of ten times its budget" * doctest::test_suite("unsanitized")) {
  const ScratchFolder folder;
  const std::string flags = " --device cpu --threads 1 --epochs 1 --memory-budget 1 --ranks 2";

  const std::string job = small_click_job(folder, 4000) + flags;
  const Reported small(job);

  // A piece at a time, since a program's peak counts that of the process which starts it.
  std::ofstream log(folder.path("train.txt"), std::ios::app);
  for (const std::string piece = click_log(4000); log.tellp() < 10 << 20;) {
    log << piece << std::flush;
  }

  const Reported large(job);
  CHECK(large["auc"] > 0.85);
  CHECK(large.peak_bytes < small.peak_bytes + (6 << 20));
}

TEST_CASE("click_model's defaults learn a synthetic log, and say that it is one" *
          doctest::test_suite("unsanitized")) {
  const Reported run("click_model --device cpu");

  CHECK(contains(run.output, "synthetic log"));
  CHECK(run["auc"] > 0.78);
}

TEST_CASE("click_model on several GPUs trains like the CPU" * doctest::test_suite("gpus")) {
  const ScratchFolder folder;
  const std::string job = small_click_job(folder, 70) + " --tables 3 --batch 12 --epochs 1 --save ";

  const Reported cpu(job + folder.path("cpu") + " --device cpu");
  const Reported gpus(job + folder.path("gpus") + " --device cuda --ranks 3");
  check_same_weights(folder.path("gpus"), folder.path("cpu"), 1e-4);
}
