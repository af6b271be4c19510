#include "image_sets.h"

#include <filesystem>

#include <tandem/autograd/ops.h>
#include <tandem/data/loader.h>
#include <tandem/data/transforms.h>

namespace tandem::examples {
namespace {

/// One file, whether or not it is still compressed.
std::string idx_file(const std::string& folder, const std::string& name) {
  const std::string path = folder + "/" + name;
  return std::filesystem::exists(path) ? path : path + ".gz";
}

data::Dataset open_idx(const std::string& folder, const std::string& part) {
  return data::zip({data::open(idx_file(folder, part + "-images-idx3-ubyte")),
                    data::open(idx_file(folder, part + "-labels-idx1-ubyte"))});
}

ImageSets open_files(const std::string& folder) {
  using std::filesystem::exists;

  // The second is where CIFAR-10's archive unpacks to.
  for (const std::string& place : {folder, folder + "/cifar-10-batches-bin"}) {
    if (exists(place + "/data_batch_1.bin"))
      return {data::open(place + "/data_batch_*"), data::open(place + "/test_batch.bin")};
  }
  if (exists(idx_file(folder, "train-images-idx3-ubyte")))
    return {open_idx(folder, "train"), open_idx(folder, "t10k")};

  if (folder == fashion_mnist) {
    throw Error("Fashion-MNIST is not in " + folder +
                ": install Debian's dataset-fashion-mnist, or name a folder of images with --data");
  }
  throw Error(folder +
              " holds neither CIFAR-10's data_batch_1.bin nor an IDX file train-images-idx3-ubyte[.gz]");
}

data::Batch with_channels_and_wide_labels(data::Samples&, const data::Batch& batch) {
  return {batch[0].dim() == 3 ? batch[0].unsqueeze(1) : batch[0], batch[1].to(DType::int64)};
}

/// By each channel's mean and deviation in the first images, which are the same on every rank.
data::Transform normalization_for(const data::Dataset& images) {
  data::Loader loader(images.map(data::normalize({0}, {1})), {.batch_size = 2048, .shuffle = false});
  const Tensor pixels = loader.next()[0];

  const Tensor means = mean(pixels, {0, 2, 3}, true);
  const Tensor deviations = sqrt(mean(pow(pixels - means, 2), {0, 2, 3}) + 1e-8);

  const auto numbers = [](const Tensor& values) {
    const std::vector<float> floats = values.to_vector();
    return std::vector<double>(floats.begin(), floats.end());
  };
  return data::normalize(numbers(means), numbers(deviations));
}

}  // namespace

ImageSets open_image_sets(const std::string& folder, bool augments) {
  ImageSets sets = open_files(folder);
  if (sets.training.size() == 0 || sets.test.size() == 0)
    throw Error("the training set or the test set in " + folder + " has no images");

  sets = {sets.training.map(with_channels_and_wide_labels), sets.test.map(with_channels_and_wide_labels)};
  const Shape image = sets.training.fields()[0].shape;
  const Shape test_image = sets.test.fields()[0].shape;

  if (image.size() != 3 || image[1] < 8 || image[2] < 8 || test_image != image) {
    throw Error("the training images in " + folder + " are " + to_string(image) + " and the test images " +
                to_string(test_image) + ", but they must have one size, of at least 8 by 8 pixels");
  }

  const data::Transform normalization = normalization_for(sets.training);
  if (augments) {
    sets.training =
        sets.training.map(data::random_crop(image[1], image[2], {.padding = 4})).map(data::random_flip());
  }
  return {sets.training.map(normalization), sets.test.map(normalization)};
}

}  // namespace tandem::examples
