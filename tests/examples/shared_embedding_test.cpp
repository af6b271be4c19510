#include <set>

#include "programs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

const char* const main_job = "shared_embedding --device cpu ";

size_t distinct_tables(const Reported& run) {
  const std::vector<int64_t> checksums = run.integers("table_checksums");
  CHECK(checksums.size() == run["ranks"]);
  return std::set(checksums.begin(), checksums.end()).size();
}

/// Runs the job on each number of ranks, and compares with one rank on the CPU.
void check_main_job_like_one_cpu_rank(const std::string& job, const std::string& device,
                                      const std::vector<int>& rank_counts, double tolerance) {
  const Reported expected(main_job + job + " --ranks 1");
  const std::string command = "shared_embedding " + job + " --device " + device;

  for (const int ranks : rank_counts) {
    CAPTURE(ranks);
    const Reported run(command + " --ranks " + std::to_string(ranks));

    CHECK(run.text("device") == device);
    CHECK(distinct_tables(run) == 1);

    for (const std::string loss : {"cbow_loss", "cbow_training_loss", "classifier_training_loss"}) {
      CHECK_MESSAGE(std::abs(run[loss] - expected[loss]) < tolerance, loss);
    }
  }
}

std::string topics_flag(const ScratchFolder& folder, int lines) {
  return " --labelled " + folder.write("topics.tsv", three_topics(lines));
}

}  // namespace

TEST_CASE("four ranks learn a user's labelled text on one table") {
  const ScratchFolder folder;
  const Reported run(main_job + topics_flag(folder, 300) + " --steps 40 --save " + folder.path("new/models"));

  CHECK(run["ranks"] == 4);
  CHECK(run["steps"] == 40);
  CHECK(run["steps_per_second"] > 0);
  CHECK(run["accuracy"] == 1);
  CHECK(run["cbow_loss"] < 0.5);
  CHECK(distinct_tables(run) == 1);
  CHECK(contains(run.output, "accuracy 1.0000"));
  CHECK(contains(run.output, "nearest neighbours:\n  the: "));

  const StateDict cbow = load(folder.path("new/models/cbow.safetensors"));
  const StateDict classifier = load(folder.path("new/models/classifier.safetensors"));
  const std::vector<std::string> words = data::read_lines(folder.path("new/models/vocabulary.txt"));

  CHECK(cbow.at("words.weight").shape() == Shape{17, 64});
  CHECK_EQUAL(classifier.at("words.weight"), cbow.at("words.weight"));
  CHECK(words.size() == 17);
  CHECK(std::count(words.begin(), words.end(), "сыр") == 1);
  CHECK(read_file(folder.path("new/models/classes.txt")) == "pets\nеда\n날씨\n");
}

TEST_CASE("every layout of ranks ends with the weights of one process") {
  const ScratchFolder folder;

  for (const std::string share : {"", " --no-share"}) {
    const std::string job = main_job + topics_flag(folder, 300) + share + " --steps 10 --seed 3 --save ";
    const Reported one(job + folder.path("one") + " --ranks 1");

    for (const int ranks : {2, 3, 5}) {
      CAPTURE(ranks);
      const Reported many(job + folder.path("many") + " --ranks " + std::to_string(ranks));

      CHECK(distinct_tables(many) == (share.empty() ? 1 : 2));
      CHECK(std::abs(many["classifier_training_loss"] - one["classifier_training_loss"]) < 1e-5);
      check_same_weights(folder.path("many/cbow.safetensors"), folder.path("one/cbow.safetensors"), 1e-4);
      check_same_weights(folder.path("many/classifier.safetensors"),
                         folder.path("one/classifier.safetensors"), 1e-4);
    }
  }
}

TEST_CASE("a team with fewer labelled rows than ranks trains like one process") {
  const ScratchFolder folder;
  check_main_job_like_one_cpu_rank(topics_flag(folder, 30) + " --labels 1 --steps 5", "cpu", {4}, 1e-5);
}

TEST_CASE("a corpus beyond the memory budget trains alike on any number of ranks") {
  const ScratchFolder folder;
  const std::string job = " --labelled " + folder.write("many.tsv", three_topics(20'000));
  check_main_job_like_one_cpu_rank(job + " --memory-budget 1 --steps 5", "cpu", {4}, 1e-5);
}

TEST_CASE("text that the job cannot use is refused with the file and the cause") {
  const ScratchFolder folder;
  const std::string job = main_job + std::string("--ranks 2");

  check_refused(job + topics_flag(folder, 9), 1, "topics.tsv has 9 lines");
  check_refused(job + topics_flag(folder, 30) + " --labels 28", 1, "only 27 rows");
  check_refused(job + " --labelled " + folder.write("bad.tsv", "a\tb\nc d\n"), 1,
                "bad.tsv:2: there is no tab");
  check_refused(job + topics_flag(folder, 30) + " --text " +
                    folder.write("thin.txt", "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n"),
                1, "thin.txt has too little text");
  check_refused(job + topics_flag(folder, 30) + " --label-column 3", 1, "there is no column 3");
  check_refused("WNSEARCHDIR=no/such " + job, 1, "install wordnet-base");
  check_refused(job + " --save " + folder.path("bad.tsv/models"), 2, "bad.tsv' is not a folder");
}

TEST_CASE("the main job on one GPU trains like the CPU" * doctest::test_suite("gpu")) {
  const ScratchFolder folder;
  check_main_job_like_one_cpu_rank(topics_flag(folder, 30) + " --steps 4", "cuda", {1, 2}, 1e-4);
}

TEST_CASE("the main job on several GPUs trains like the CPU" * doctest::test_suite("gpus")) {
  const ScratchFolder folder;
  check_main_job_like_one_cpu_rank(topics_flag(folder, 30) + " --steps 4", "cuda", {4}, 1e-4);
}

TEST_CASE("on WordNet the main job is as good as PyTorch's, in bf16 too" * doctest::test_suite("slow")) {
  const Reported run(main_job);

  CHECK(run["accuracy"] >= 0.68);
  CHECK(run["cbow_loss"] <= 0.335);
  CHECK(distinct_tables(run) == 1);
  CHECK(std::abs(Reported(main_job + std::string("--precision bf16"))["accuracy"] - run["accuracy"]) <= 0.01);
}

TEST_CASE("with few labels, sharing the table gains three points" * doctest::test_suite("slow")) {
  const std::string job = main_job + std::string("--ranks 2 --labels 5000");
  CHECK(Reported(job)["accuracy"] >= Reported(job + " --no-share")["accuracy"] + 0.03);
}

TEST_CASE("on WordNet, four GPUs train like the CPU" * doctest::test_suite("slow-gpus")) {
  check_main_job_like_one_cpu_rank("--steps 20", "cuda", {4}, 1e-3);
}
