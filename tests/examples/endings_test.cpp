// A run that has gone wrong does not end as if it had not.

#include <filesystem>
#include <fstream>

#include <tandem/distributed/checkpoint/manifest.h>

#include "programs.h"
#include "support/npy_bytes.h"

using namespace tandem;
using namespace tandem::test;

TEST_CASE("results that cannot be written are a failure") {
  const std::string job = "autoencoder --device cpu --epochs 1 --ranks 2";

  for (const std::string& command :
       {job, "tandem inspect " + fixture("checkpoint_v1"), std::string("tandem --version"),
        "tandem run --nproc-per-node 2 -- " + job}) {
    check_refused("{ " + command + " >/dev/full; }", 1, "standard output");
    check_refused("{ " + command + " >&-; }", 1, "standard output");
  }

  check_refused(job + " --report /dev/full", 1, "cannot write /dev/full: No space left");
  check_refused(job + " --save /dev/full", 1, "cannot write /dev/full");
  CHECK(Run("{ autoencoder --help >/dev/full; }").status == 1);
}

TEST_CASE("without its standard descriptors, a job writes the files that it would with them") {
  const ScratchFolder folder;
  const std::string job = "autoencoder --device cpu --ranks 2 --epochs 1";
  const Reported expected(job + " --save " + folder.path("expected"));

  for (const std::string& command : {job, "tandem run --nproc-per-node 2 -- " + job}) {
    const ScratchFolder own;
    const std::string with_files = command + " --checkpoint-every 10 --checkpoint " + own.path("run") +
                                   " --logdir " + own.path("log") + " --save " + own.path("weights");

    CHECK(Run("{ " + with_files + " <&- >&- 2>&-; }").status == 1);
    check_same_weights(own.path("weights"), folder.path("expected"), 0);

    CHECK(Run("tandem inspect --verify " + own.path("run")).status == 0);
    CHECK(Run("grep -r -e 'rank on' -e 'ranks on' -e 'starting at' -e took " + own.path()).status == 1);
  }
}

TEST_CASE("verifying finds a file that cannot be parsed, in an earlier checkpoint too") {
  const ScratchFolder folder;
  const Reported run("autoencoder --device cpu --epochs 1 --checkpoint-every 50 --checkpoint " +
                     folder.path());

  const std::string earlier = folder.path("step-000000050"), file = "world/model.safetensors";
  std::ofstream(earlier + "/" + file, std::ios::app) << "step 7/100\n";

  detail::Manifest manifest = detail::read_manifest(earlier);
  manifest.files[file] = detail::measure_file(earlier + "/" + file);
  detail::write_manifest(earlier, manifest);

  check_refused("tandem inspect --verify " + earlier, 1, "damaged: cannot load");
  check_refused("tandem inspect --verify " + folder.path(), 1, "damaged: cannot load");
}

TEST_CASE("an autoencoder that diverges on unscaled columns fails, and one that is merely poor warns") {
  const ScratchFolder folder;
  const std::string job = "autoencoder --device cpu --ranks 2 --save " + folder.path("weights") + " --data ";

  const std::string large = folder.write("large.npy", npy_bytes(Generator(1).uniform({128, 4}) * 1000));
  check_refused(job + large + " --epochs 1", 1, "worse than predicting zero");
  CHECK_FALSE(std::ifstream(folder.path("weights")).is_open());
  CHECK_FALSE(contains(Reported(job + large + " --optimizer adam --epochs 50").output, "warning"));

  const Tensor offset = Generator(1).normal({2000, 3}) * 10 + 60;
  check_refused(job + folder.write("offset.npy", npy_bytes(offset)), 0, "each column's mean");

  const std::string small = folder.write("small.npy", npy_bytes(Generator(1).uniform({128, 4}) / 1000));
  check_refused(job + small + " --epochs 1", 0, "of predicting zero");
  check_refused(job + small + " --optimizer adam --momentum 0.5", 0, "only SGD uses --momentum");
}

TEST_CASE("a language model that ends worse than guessing warns") {
  const ScratchFolder folder;
  check_refused(
      "language_model --device cpu --layers 1 --width 8 --context 8 --steps 5 --sample 0 --lr 100 --text " +
          folder.write("text", three_topics(10)),
      0, "of guessing");
}

TEST_CASE("running out of host memory says how much was asked for, and what for" *
          doctest::test_suite("unsanitized")) {
  const ScratchFolder folder;
  const std::string opening = npy_opening("|u1", {100'000'000, 1});
  const std::string rows = folder.write("rows.npy", opening);
  std::filesystem::resize_file(rows, opening.size() + 100'000'000);

  const std::string job =
      "ulimit -d 600000; autoencoder --device cpu --threads 1 --memory-budget 1 --data " + rows;
  check_refused(job + " --batch 100000000", 1,
                "out of host memory: asked for 800000000 bytes while training; this process held");
  check_refused(job + " --hidden 1000000000", 1, "for a tensor of float32 [1000000000, 1]");
}

TEST_CASE("no example takes a packed file for its bytes, or passes over it") {
  const ScratchFolder folder;
  const std::string text = folder.write("text.txt", three_topics(10));
  const std::string job =
      "language_model --device cpu --layers 1 --width 8 --context 8 --steps 2 --sample 0 --text ";

  folder.write("data_batch_1.bin", std::string(3073, 0));
  folder.write("data_batch_2.bin", std::string(3073, 1));
  folder.write("test_batch.bin", std::string(3073, 0));
  REQUIRE(std::system(("gzip --keep " + text + " && gzip " + folder.path("data_batch_2.bin")).c_str()) == 0);

  CHECK(Reported(job + text + ".gz")["loss"] == Reported(job + text)["loss"]);
  check_refused(job + folder.write("cut.gz", read_file(text + ".gz").substr(0, 60)), 1, "cannot unpack");
  check_refused("image_classifier --device cpu --data " + folder.path(), 1,
                "data_batch_2.bin.gz seems to hold data");
}
