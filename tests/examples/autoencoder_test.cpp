#include "models/autoencoder.h"

#include "programs.h"
#include "support/npy_bytes.h"

using namespace tandem;
using namespace tandem::test;

namespace {

const char* const on_cpu = "autoencoder --device cpu ";

std::string write_npy(const ScratchFolder& folder, const Tensor& rows) {
  return folder.write("rows.npy", npy_bytes(rows));
}

/// Trains on each number of ranks, and compares with one rank on the CPU. The last batch has a single row.
void check_like_one_cpu_rank(const std::string& device, const std::vector<int>& rank_counts) {
  const ScratchFolder folder;
  const std::string job = "--data " + write_npy(folder, rand({129, 10})) + " --epochs 4 --seed 7 --save ";
  const Reported expected(on_cpu + job + folder.path("expected"));
  const std::string command = "autoencoder " + job + folder.path("actual") + " --device " + device;

  for (const int ranks : rank_counts) {
    CAPTURE(ranks);
    const Reported run(command + " --ranks " + std::to_string(ranks));

    CHECK(run.text("device") == device);
    CHECK(run["ranks"] == ranks);
    CHECK(run["steps"] == 12);
    CHECK(std::abs(run["loss"] - expected["loss"]) < 1e-5);
    CHECK(std::abs(run["training_loss"] - expected["training_loss"]) < 1e-5);
    check_same_weights(folder.path("actual"), folder.path("expected"), 1e-5);
  }
}

void check_bf16_within_two_percent(const std::string& job) {
  const double full = Reported(job)["loss"];
  const double mixed = Reported(job + " --precision bf16")["loss"];

  CHECK(mixed != full);
  CHECK(std::abs(mixed / full - 1) < 0.02);
}

}  // namespace

TEST_CASE("the autoencoder learns with its defaults, and reports its run") {
  const Reported run(on_cpu);

  CHECK(run.text("device") == "cpu");
  CHECK(run["ranks"] == 1);
  CHECK(run["steps"] == 1000);
  CHECK(run["steps_per_second"] > 0);
  CHECK(run["loss"] < 1.0 / 12);  // what always answering with the mean would give
  CHECK(contains(run.output, "step 1000/1000"));
  CHECK_FALSE(contains(run.output, "\r"));
}

TEST_CASE("the option that a refusal of a table names is a flag") {
  const std::string job = on_cpu + ("--ranks 1 --epochs 0 --data " + fixture("tables/"));

  check_refused(job + "pandas.csv", 1, "set the option row_names");
  CHECK(Reported(job + "pandas.csv --row-names true")["loss"] ==
        Reported(job + "pandas_no_index.csv")["loss"]);
}

TEST_CASE("two jobs can read one dataset at once") {
  const ScratchFolder folder;
  std::string table;
  for (int row = 0; row < 60'000; ++row) {  // enough for its index to be cached
    table += std::to_string(row / 6e4) + ",0.25,0.125,0.5\n";
  }
  const std::string job = on_cpu + ("--epochs 1 --batch 5000 --data " + folder.write("rows.csv", table)) +
                          " --ranks 2 --save " + folder.path();

  const Run both("{ " + job + "first & " + job + "second && wait $!; }");
  REQUIRE_MESSAGE(both.status == 0, both.output);
  check_same_weights(folder.path("first"), folder.path("second"), 0);
}

TEST_CASE("shards that are larger than the memory budget train alike on any number of ranks") {
  const ScratchFolder folder;
  for (const int64_t rows : {100, 2500, 6001}) {
    folder.write(std::to_string(rows) + ".npy", npy_bytes(rand({rows, 64})));
  }
  const std::string job = on_cpu + ("--epochs 1 --batch 500 --save " + folder.path());

  const Reported one(job + "one --memory-budget 1 --data " + folder.path());
  const Reported three(job + "three --memory-budget 1 --ranks 3 --data '" + folder.path() + "*.npy'");
  const Reported held(job + "held --data " + folder.path());

  CHECK(one["steps"] == 18);
  CHECK(one["training_loss"] != held["training_loss"]);  // the order is another
  CHECK(std::abs(one["loss"] - three["loss"]) < 1e-5);
  check_same_weights(folder.path("three"), folder.path("one"), 1e-5);
}

TEST_CASE("a flag may be written with or without an equals sign") {
  const Reported spaced("autoencoder --device cpu --epochs 1 --batch 1000 --lr 0.05 --seed 010 --threads 3");
  const Reported joined("autoencoder --device=cpu --epochs=1 --batch=1000 --lr=5e-2 --seed=10 --threads=3");

  CHECK(spaced["steps"] == 7);
  CHECK(spaced["threads"] == 3);
  CHECK(spaced["loss"] == joined["loss"]);
}

TEST_CASE("the seed and the shuffling change the result") {
  const std::string job = on_cpu + std::string("--epochs 1");
  const double plain = Reported(job)["loss"];

  CHECK(Reported(job + " --seed 1")["loss"] != plain);
  CHECK(Reported(job + " --no-shuffle")["loss"] != plain);
}

TEST_CASE("the autoencoder trains the given weights on the given rows, with each optimizer") {
  const ScratchFolder folder;
  const Tensor rows = rand({11, 6});
  examples::Autoencoder model(6, 3);
  save(model.state_dict(), folder.path("first"));

  const auto check = [&](const std::string& flags, optim::Optimizer optimizer) {
    model.load_state_dict(load(folder.path("first")));
    for (int step = 0; step < 6; ++step) {
      const Tensor x = rows.slice(0, step % 3 * 4, step % 3 * 4 + 4);
      optimizer.zero_grad();
      mse_loss(model(x), x).backward();
      optimizer.step();
    }
    save(model.state_dict(), folder.path("expected"));

    const Reported run(on_cpu + flags +
                       " --lr 0.05 --weight-decay 0.1 --hidden 3 --batch 4 --epochs 2 --no-shuffle" +
                       " --data " + write_npy(folder, rows) + " --init " + folder.path("first") + " --save " +
                       folder.path("actual"));
    check_same_weights(folder.path("actual"), folder.path("expected"), 1e-6);
    CHECK(std::abs(run["loss"] - mse_loss(model(rows), rows).item()) < 1e-6);
  };

  check("--momentum 0.5", optim::SGD(model.parameters(), {.lr = 0.05, .momentum = 0.5, .weight_decay = 0.1}));
  check("--optimizer adam", optim::Adam(model.parameters(), {.lr = 0.05, .weight_decay = 0.1}));
  check("--optimizer adamw", optim::AdamW(model.parameters(), {.lr = 0.05, .weight_decay = 0.1}));
}

TEST_CASE("images of bytes are trained on as rows of floats") {
  const ScratchFolder folder;
  const std::string images = write_npy(folder, randint(0, 2, {9, 2, 3}).to(DType::uint8));
  const Reported run(on_cpu + ("--hidden 4 --data " + images) + " --save " + folder.path("weights"));
  const StateDict weights = load(folder.path("weights"));

  CHECK(weights.tensors.size() == 4);
  CHECK(weights.at("encoder.weight").shape() == Shape{4, 6});
  CHECK(weights.at("encoder.bias").shape() == Shape{4});
  CHECK(weights.at("decoder.weight").shape() == Shape{6, 4});
  CHECK(weights.at("decoder.bias").shape() == Shape{6});
}

TEST_CASE("the autoencoder on several ranks trains like one") {
  check_like_one_cpu_rank("cpu", {2, 3, 4});
}

TEST_CASE("in bf16 the autoencoder's loss is within 2% of float32's") {
  check_bf16_within_two_percent(on_cpu);
}

TEST_CASE("help lists every flag") {
  const Run run("autoencoder --help");
  CHECK(run.status == 0);

  for (const char* flag : {"--ranks", "--device", "--threads", "--seed", "--report", "--precision", "--data",
                           "--hidden", "--optimizer", "--lr", "--momentum", "--weight-decay", "--batch",
                           "--epochs", "--no-shuffle", "--init", "--save"}) {
    CHECK_MESSAGE(contains(run.output, flag), flag);
  }
}

TEST_CASE("numbers are decimal, and the last value of a repeated flag counts") {
  CHECK(Reported(on_cpu + std::string("--batch 0 --batch 6400 --epochs 010"))["steps"] == 10);
}

TEST_CASE("a bad flag ends the program with status 2 and its value") {
  check_refused("autoencoder --bogus", 2, "--bogus");
  check_refused("autoencoder --batch 0", 2, "--batch: '0' is not a whole number from 1");
  check_refused("autoencoder --ranks=-1", 2, "--ranks: '-1'");
  check_refused("autoencoder --epochs 1.5", 2, "--epochs: '1.5'");
  check_refused("autoencoder --seed=-1", 2, "--seed: '-1'");
  check_refused("autoencoder --lr nan", 2, "--lr: 'nan'");
  check_refused("autoencoder --lr", 2, "--lr");
  check_refused("autoencoder --save --no-shuffle", 2, "--save: its value is missing");
  check_refused("autoencoder --device tpu", 2, "'tpu' is not one of auto|cpu|cuda");
  check_refused("autoencoder --data no/such.npy", 2, "cannot read 'no/such.npy'");
  check_refused("autoencoder --report no/such/report.json", 2, "cannot write in 'no/such'");
}

TEST_CASE("a bad file or a failed run ends all ranks with status 1 and one message") {
  const ScratchFolder folder;
  const std::string job = on_cpu + std::string("--ranks 2 --epochs 1 ");
  const std::string whole = read_file(write_npy(folder, rand({8, 4})));
  save(examples::Autoencoder(10, 3).state_dict(), folder.path("narrow"));

  check_refused(job + "--data " + folder.write("cut.npy", whole.substr(0, whole.size() - 1)), 1,
                "127 follow");
  check_refused(job + "--init " + folder.path("narrow"), 1, "[3, 10]");
  check_refused(job + "--lr 1e30", 1, "training diverged");
  check_refused("CUDA_VISIBLE_DEVICES= autoencoder --device cuda", 1, "GPU");
}

TEST_CASE("the autoencoder on a GPU trains like the CPU" * doctest::test_suite("gpu")) {
  check_like_one_cpu_rank("cuda", {1, 2});
  check_bf16_within_two_percent("autoencoder --device cuda --ranks 1 --epochs 1 --batch 640");
}

TEST_CASE("the autoencoder on several GPUs trains like the CPU" * doctest::test_suite("gpus")) {
  check_like_one_cpu_rank("cuda", {2, 3});
}
