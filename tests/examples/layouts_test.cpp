// The main job with its tables replicated or sharded, and its ranks in any teams.

#include <set>

#include "programs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Lines of label, tab, text. Each of the words is three times in the lines for training.
std::string many_words(int64_t words, int words_in_line) {
  const auto word = [](int64_t number) {
    std::string letters = " w";
    for (; number > 0; number /= 26) {
      letters += static_cast<char>('a' + number % 26);
    }
    return letters;
  };

  std::string text;
  for (int64_t line = 1, used = 0; used < 3 * words; ++line) {
    text += "class" + std::to_string(line % 3) + "\t" + word(line % 5) + word(line % 7);

    for (int i = 0; i < words_in_line && line % 10 != 0; ++i) {
      text += word(used++ % words);
    }
    text += "\n";
  }
  return text;
}

/// A job whose steps each leave most rows alone, and whose epochs end in short batches.
class SmallJob {
 public:
  explicit SmallJob(const std::string& flags) : flags_(" " + flags) {}

  /// Checks that the layout ends with the weights and results of one process on the CPU.
  void check(const std::string& layout, const std::string& device = "cpu") const {
    INFO(layout, flags_);
    const Reported run = train("actual", layout + " --device " + device);

    const std::vector<int64_t> checksums = run.integers("table_checksums");
    if (!contains(flags_, "--no-share")) CHECK(std::set(checksums.begin(), checksums.end()).size() == 1);

    const bool has_lone_owners = contains(flags_, "--no-share") && contains(layout, "--teams 1,1");
    CHECK(run.text("tables") == (contains(layout, "sharded") && !has_lone_owners ? "sharded" : "replicated"));

    for (const std::string result :
         {"cbow_loss", "accuracy", "cbow_training_loss", "classifier_training_loss"}) {
      CHECK_MESSAGE(std::abs(run[result] - expected_[result]) < 1e-4, result);
    }
    for (const std::string model : {"/cbow.safetensors", "/classifier.safetensors"}) {
      check_same_weights(folder_.path("actual") + model, folder_.path("expected") + model, 1e-4);
    }
  }

  Reported train(const std::string& name, const std::string& more) const {
    return Reported("shared_embedding --threads 1 --width 12 --batch 50 --classifier-batch 10 --labelled " +
                    corpus_ + flags_ + " --save " + folder_.path(name) + " " + more);
  }

 private:
  ScratchFolder folder_;
  std::string corpus_ = folder_.write("words.tsv", many_words(200, 6));
  std::string flags_;
  Reported expected_ = train("expected", "--device cpu --ranks 1");
};

}  // namespace

TEST_CASE("sharded tables, replicated tables and one process agree after 50 steps") {
  const SmallJob job("--steps 50");

  for (const std::string tables : {"--tables replicated ", "--tables sharded "}) {
    for (const std::string ranks :
         {"--ranks 2", "--ranks 3", "--teams 2,2", "--teams 1,3", "--teams together"}) {
      job.check(tables + ranks);
    }
  }
  job.check("--tables sharded --teams together --ranks 3 --parts 3,1,2 --skip-non-finite");
  job.check("--tables sharded --teams 3,1 --parts 1,100,2,1 --skip-non-finite");
}

TEST_CASE("models that share nothing train alike in any layout") {
  const SmallJob job("--steps 10 --no-share --seed 3");

  job.check("--tables sharded --teams 1,2");
  job.check("--tables sharded --teams together --ranks 2");
  job.check("--tables replicated --teams together --ranks 2");
}

TEST_CASE("a run resumes from any layout into any other") {
  for (const std::string share : {"", " --no-share"}) {
    const ScratchFolder folder;
    const SmallJob job("--steps 12" + share);
    const std::string checkpoints = "--device cpu --checkpoint " + folder.path("run") + " ";

    job.train("first", checkpoints + "--steps 3 --tables sharded --teams 2,2");
    job.train("second", checkpoints + "--steps 6 --tables replicated --teams together --ranks 2");

    const Reported third =
        job.train("third", checkpoints + "--steps 9 --tables sharded --teams together --ranks 3");
    CHECK(contains(third.output, "resuming from step 6,"));
    job.check(checkpoints + "--tables sharded --teams 1,1");
  }
}

TEST_CASE("tables are sharded from one MiB on, unless told otherwise") {
  const ScratchFolder folder;
  const std::string job = "shared_embedding --device cpu --steps 1 --batch 64 --labelled " +
                          folder.write("words.tsv", many_words(255, 6));

  CHECK(Reported(job + " --ranks 2 --width 1023").text("tables") == "replicated");
  CHECK(Reported(job + " --ranks 2 --width 1024").text("tables") == "sharded");
}

TEST_CASE("a layout that cannot be is refused") {
  const ScratchFolder folder;
  const std::string job =
      "shared_embedding --device cpu --labelled " + folder.write("rows", three_topics(30));

  check_refused(job + " --teams 1,3 --ranks 2", 1, "--teams 1,3 needs 4 ranks, but the job has 2");
  check_refused(job + " --teams 1,1 --ranks 1", 1, "--teams 1,1 needs 2 ranks, but the job has 1");
  check_refused(job + " --tables split", 2, "'split' is not one of auto|replicated|sharded");

  const std::string with_teams = job + " --teams ";
  for (const std::string teams : {"2", "0,2", "1,1,1", "1,", "all", "99999,1"}) {
    check_refused(with_teams + teams, 2, "'" + teams + "' is neither 'together' nor");
  }
  for (const std::string size : {" --width", " --batch", " --classifier-batch"}) {
    check_refused(job + size + " 0", 2, "'0' is not a whole number from 1");
  }
}

TEST_CASE("every layout on GPUs trains like the CPU" * doctest::test_suite("gpus")) {
  const SmallJob job("--steps 5");

  for (const std::string layout :
       {"--tables sharded --teams 2,2", "--tables sharded --teams 1,3",
        "--tables sharded --teams together --ranks 3", "--tables replicated --teams together --ranks 2"}) {
    job.check(layout, "cuda");
  }
}

TEST_CASE("tables of twice one GPU's memory train on eight" * doctest::test_suite("slow-simulated")) {
  const ScratchFolder folder;

  // Each of the two tables has 64 MiB, and Adam's state for it twice that.
  const std::string job =
      "shared_embedding --steps 3 --width 256 --batch 64 --classifier-batch 16 --labelled " +
      folder.write("words.tsv", many_words(65'535, 100));
  const std::string on_small_gpus =
      "GPUSIM_MEMORY=" + std::to_string(64 << 20) + " " + job + " --device cuda";

  check_refused(on_small_gpus + " --ranks 1", 1, "out of memory");

  const Reported run(on_small_gpus + " --ranks 8 --save " + folder.path("actual"));
  const Reported expected(job + " --device cpu --ranks 1 --save " + folder.path("expected"));

  CHECK(std::abs(run["cbow_loss"] - expected["cbow_loss"]) < 1e-4);
  check_same_weights(folder.path("actual/cbow.safetensors"), folder.path("expected/cbow.safetensors"), 1e-4);
}

TEST_CASE("each of four ranks needs under half of one rank's memory" * doctest::test_suite("slow")) {
  const ScratchFolder folder;

  const auto peak_on = [&](const std::string& ranks, const std::string& steps, bool saves) {
    const std::string files = " --checkpoint " + folder.path(ranks) + " --save " + folder.path("models");
    const std::string job =
        "shared_embedding --device cpu --width 1024 --ranks " + ranks + " --steps " + steps;

    const int64_t peak = Reported(saves ? job + files : job).peak_bytes;
    MESSAGE(job, std::string(saves ? ", with checkpoints: " : ": "), peak / 1'000'000, " MB");
    return peak;
  };

  CHECK(2 * peak_on("4", "10", false) < peak_on("1", "10", false));
  CHECK(2 * peak_on("4", "10", true) < peak_on("1", "10", true));
  CHECK(2 * peak_on("4", "20", true) < peak_on("1", "20", true));  // these resume
}
