#include <cmath>

#include "support/ranks.h"

namespace tandem::test {
namespace {

struct MetricResults {
  double mean, accuracy, recall, auc;

  bool operator==(const MetricResults&) const = default;
};

/// Of 200 samples, whose scores have many ties and whose values cancel.
MetricResults metrics_of_part(const dist::Group& group, const Shard& shard, int64_t batch_size) {
  const Tensor scores = Generator(1).integers({200, 6}, -3, 4).to(DType::float32);
  const Tensor labels = Generator(2).integers({200}, 0, 6);
  const Tensor values = Generator(3).normal({200}) * exp(Generator(4).uniform({200}, -30, 30));

  dist::Mean mean;
  dist::Accuracy accuracy;
  dist::RecallAtK recall(2);
  dist::Auc auc;

  for (const data::Batch& batch :
       data::Loader(data::from_tensors({scores, labels, values}), {.batch_size = batch_size,
                                                                  .seed = uint64_t(batch_size),
                                                                  .shard = shard,
                                                                  .device = group.device()})) {
    mean.add(batch[2]);
    accuracy.add(batch[0], batch[1]);
    recall.add(batch[0], batch[1]);
    auc.add(batch[0].select(1, 0), batch[1] > 3);
  }
  return {mean.result(group), accuracy.result(group), recall.result(group), auc.result(group)};
}

TEST_CASE("metrics have one process's bits on any split, even with a rank that has no samples") {
  on_ranks(3, [](const dist::Group& world) {
    const MetricResults expected = metrics_of_part(dist::Group(), {}, 200);

    CHECK(metrics_of_part(world, world.shard(), 99) == expected);
    CHECK(metrics_of_part(world, world.shard({1, 1e-9, 5}), 150) == expected);
  });
}

TEST_CASE("metrics have their textbook values") {
  const dist::Group alone;
  const auto on_device = [](std::initializer_list<float> values) { return tensor(values, device()); };
  const Tensor scores = on_device({3, 1, 2, 0, 0, 0, 1, 5, 4}).reshape({3, 3});
  const Tensor labels = tensor<int32_t>({2, 2, 1}, device());

  dist::Mean mean;
  mean.add(on_device({1e30, 1, -1e30}));
  mean.add(full({}, 3), 2);
  mean.add(full({}, NAN), 0);
  CHECK(mean.result(alone) == 7.0 / 5);

  dist::Accuracy accuracy;
  accuracy.add(scores, labels);
  accuracy.add(on_device({2, -1}) > 0, on_device({1, 1}));
  CHECK(accuracy.result(alone) == 2.0 / 5);

  dist::RecallAtK one_each(2), several(2);
  one_each.add(scores, labels);
  several.add(scores, on_device({1, 1, 0, 0, 0, 0, 0, 1, 1}).reshape({3, 3}) > 0);
  CHECK(one_each.result(alone) == 2.0 / 3);
  CHECK(several.result(alone) == 0.75);

  dist::Auc auc;
  auc.add(on_device({0.1, 0.4, 0.35, 0.8, 0.4}), on_device({0, 0, 1, 1, 1}));
  CHECK(auc.result(alone) == 4.5 / 6);
}

TEST_CASE("a metric is NaN without samples, or after a NaN") {
  const dist::Group alone;
  const Tensor scores = tensor({NAN, 1}, device()), label = tensor<int64_t>({0}, device());

  dist::Mean mean;
  dist::Accuracy accuracy;
  dist::RecallAtK recall(1);
  dist::Auc auc;
  CHECK(std::isnan(mean.result(alone)));

  mean.add(tensor({1, INFINITY}));
  auc.add(ones({2}), ones({2}));
  CHECK(std::isinf(mean.result(alone)));
  CHECK(std::isnan(auc.result(alone)));

  accuracy.add(scores.unsqueeze(0), label);
  recall.add(scores.unsqueeze(0), label);
  auc.add(scores, zeros({2}));
  CHECK(std::isnan(accuracy.result(alone)));
  CHECK(std::isnan(recall.result(alone)));
  CHECK(std::isnan(auc.result(alone)));
}

TEST_CASE("a metric refuses what it would misread") {
  CHECK_ERROR(dist::Mean().add(ones({})), "a scalar may be a batch's mean");
  CHECK_ERROR(dist::Accuracy().add(ones({4}), ones({4})), "give `logits > 0`");
  CHECK_ERROR(dist::Accuracy().add(ones({4, 1}), arange(4)), "give `logits > 0`");
  CHECK_ERROR(dist::Accuracy().add(ones({4, 3}), arange(4)), "the label 3 is out of range for 3 scores");
  CHECK_ERROR(dist::Auc().add(ones({4, 1}), ones({4})), "need labels [4, 1], but those are [4]");
  CHECK_ERROR(dist::Auc().add(ones({1}), -ones({1})), "a label is -1");
  CHECK_ERROR(dist::RecallAtK(0), "k is 0");
}

}  // namespace
}  // namespace tandem::test
