#include <cmath>
#include <filesystem>

#include "programs.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Noise, with a bright stripe whose place tells the label.
std::string pixels_of(int label, int side, int channels) {
  std::string pixels;
  for (const float noise : rand({channels, side, side}).to_vector()) {
    const int row = static_cast<int>(pixels.size()) / side % side;
    pixels += static_cast<char>(static_cast<int>(noise * 100) + (row * 4 / side == label ? 150 : 0));
  }
  return pixels;
}

std::string idx_header(const std::vector<int>& sizes) {
  std::string header = {0, 0, 8, static_cast<char>(sizes.size())};
  for (const int size : sizes)
    header += {0, 0, static_cast<char>(size >> 8), static_cast<char>(size & 255)};
  return header;
}

void write_idx(const ScratchFolder& folder, const std::string& part, int count, int side = 8) {
  std::string images = idx_header({count, side, side});
  std::string labels = idx_header({count});

  for (int i = 0; i < count; ++i) {
    images += pixels_of(i % 4, side, 1);
    labels += static_cast<char>(i % 4);
  }
  folder.write(part + "-images-idx3-ubyte", images);
  folder.write(part + "-labels-idx1-ubyte", labels);
}

/// Returns a command line that trains on them.
std::string on_idx_files(const ScratchFolder& folder, int training_images) {
  write_idx(folder, "train", training_images);
  write_idx(folder, "t10k", 21);
  return "image_classifier --data " + folder.path();
}

/// Two batches of 8 training images.
std::string on_cifar_files(const ScratchFolder& folder) {
  for (const char* name : {"data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"}) {
    std::string records;
    for (int i = 0; i < 8; ++i)
      records += static_cast<char>(i % 4) + pixels_of(i % 4, 32, 3);
    folder.write(name, records);
  }
  return "image_classifier --data " + folder.path();
}

}  // namespace

TEST_CASE("image_classifier learns from IDX files, and two ranks resume to an unbroken run's bits") {
  const ScratchFolder folder;
  const std::string job = on_idx_files(folder, 101) + " --device cpu --ranks 2 --batch 10";

  const Reported unbroken(job + " --epochs 3 --save " + folder.path("unbroken") + " --logdir " +
                          folder.path("log"));
  CHECK(unbroken["accuracy"] == 1);
  CHECK(unbroken["steps"] == 33);
  CHECK(unbroken["images_per_second"] == doctest::Approx(unbroken["steps_per_second"] * 303 / 33));
  CHECK(!std::filesystem::is_empty(folder.path("log")));

  const std::string with_checkpoints = job + " --checkpoint " + folder.path("checkpoints");
  const Reported first_epoch(with_checkpoints + " --epochs 1");
  const Reported resumed(with_checkpoints + " --epochs 3 --save " + folder.path("resumed"));

  CHECK(contains(resumed.output, "resuming from step 11"));
  check_same_weights(folder.path("resumed"), folder.path("unbroken"), 0);
  CHECK(load(folder.path("resumed")).at("2.conv.weight").shape() == Shape{64, 32, 3, 3});

  check_refused(with_checkpoints + " --batch 20", 1, "batch has changed from '10' to '20'");
  write_idx(folder, "train", 101);
  check_refused(with_checkpoints, 1, "world/data has changed");
}

TEST_CASE("image_classifier recognises CIFAR-10's batches") {
  const ScratchFolder folder;
  const Reported run(on_cifar_files(folder) + " --device cpu --batch 8 --epochs 1 --save " +
                     folder.path("weights"));

  CHECK(run.integers("samples") == std::vector<int64_t>{16});
  CHECK(load(folder.path("weights")).at("0.conv.weight").shape() == Shape{32, 3, 3, 3});
}

TEST_CASE("image_classifier says what is wrong with a folder") {
  const ScratchFolder folder;
  const std::string job = "image_classifier --device cpu --data " + folder.path();
  check_refused(job, 1, "holds neither CIFAR-10's data_batch_1.bin nor an IDX file");

  write_idx(folder, "train", 4);
  check_refused(job, 1, "t10k-");

  write_idx(folder, "t10k", 4, 12);
  check_refused(job, 1, "are [1, 8, 8] and the test images [1, 12, 12]");

  write_idx(folder, "t10k", 0);
  check_refused(job, 1, "it holds no numbers");
}

TEST_CASE("image_classifier trains on a GPU as on the CPU" * doctest::test_suite("gpu")) {
  const ScratchFolder folder;
  const std::string job = on_idx_files(folder, 12) + " --ranks 1 --batch 4 --epochs 1";

  CHECK(std::abs(Reported(job + " --device cuda")["loss"] - Reported(job + " --device cpu")["loss"]) < 1e-3);
}

TEST_CASE("the small network learns Fashion-MNIST as PyTorch's does" * doctest::test_suite("slow-images")) {
  for (const char* ranks : {"1", "2"}) {
    const ScratchFolder folder;
    const std::string job =
        "image_classifier --device cpu --checkpoint " + folder.path() + " --ranks " + ranks;

    CHECK(Reported(job + " --epochs 1")["accuracy"] >= 0.875);
    CHECK(Reported(job + " --epochs 2")["accuracy"] >= 0.89);
  }
}

TEST_CASE("eight GPUs take equal shares of ResNet-9's steps" * doctest::test_suite("slow-8-gpus")) {
  const ScratchFolder folder;
  const std::string job = on_cifar_files(folder) + " --model resnet9 --ranks 8 --batch 8 --epochs 1";
  const Reported run(job + " --device cuda");

  CHECK(run["steps"] == 2);
  CHECK(run.integers("samples") == std::vector<int64_t>(8, 2));
  CHECK(std::abs(run["loss"] - Reported(job + " --device cpu")["loss"]) < 1e-3);
}
