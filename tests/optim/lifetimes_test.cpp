// Public objects whose partners are moved or destroyed.

#include <cmath>
#include <optional>

#include "support/testing.h"

namespace tandem::test {
namespace {

optim::SGD sgd_with_rate(double lr) {
  return optim::SGD({{"weight", ones({1}, here()).requires_grad_()}}, {.lr = lr});
}

double halving(int64_t step) {
  return std::pow(0.5, step);
}

TEST_CASE("a schedule follows its optimizer when that is moved, and throws once it is gone") {
  std::vector<optim::SGD> optimizers;
  std::vector<optim::Schedule> schedules;

  for (int index = 0; index < 5; ++index) {
    schedules.emplace_back(optimizers.emplace_back(sgd_with_rate(index)), halving);
  }
  for (int index = 0; index < 5; ++index) {
    schedules[index].step();
    CHECK(optimizers[index].lr() == index * 0.5);
  }

  optimizers.clear();
  CHECK_ERROR(schedules[0].step(), "Schedule: its optimizer no longer exists");
}

TEST_CASE("a schedule stays with a variable that is given another optimizer") {
  optim::SGD sgd = sgd_with_rate(1);
  optim::Schedule schedule(sgd, halving);

  const optim::SGD earlier = std::exchange(sgd, sgd_with_rate(7));
  schedule.step();

  CHECK(sgd.lr() == 0.5);
  CHECK(earlier.lr() == 1);
}

TEST_CASE("a schedule and a checkpoint that are moved with their optimizer stay with it") {
  struct Run {
    Run(double lr, const std::string& folder)
        : sgd(sgd_with_rate(lr)), checkpoint(folder, dist::Group(device())) {
      checkpoint.track(dist::Group(device()), {{"sgd", sgd}});
    }

    optim::SGD sgd;
    optim::Schedule schedule{sgd, halving};
    dist::Checkpoint checkpoint;
  };

  const ScratchFolder folder;
  Run first(1, folder.path("one")), second(100, folder.path("hundred"));

  std::swap(first, second);
  first.schedule.step();
  first.checkpoint.save();

  CHECK(first.sgd.lr() == 50);
  CHECK(second.sgd.lr() == 1);
  CHECK(dist::load_checkpoint(folder.path("hundred"), "world/sgd").metadata.at("weight.lr") == "50");
}

TEST_CASE("a schedule for chosen groups leaves the others alone, and saves only its own") {
  optim::SGD sgd = sgd_with_rate(1);
  sgd.add_group({{"second", ones({1}, here()).requires_grad_()}}, {.lr = 2});

  optim::Schedule schedule(sgd, halving, {.groups = {1}});
  sgd.add_group({{"third", ones({1}, here()).requires_grad_()}}, {.lr = 3});
  schedule.step();
  CHECK(std::vector{sgd.lr(0), sgd.lr(1), sgd.lr(2)} == std::vector<double>{1, 1, 3});

  optim::Schedule resumed(sgd, halving, {.groups = {1}});
  resumed.load_state_dict(schedule.state_dict());
  resumed.step();
  CHECK(sgd.lr(1) == 0.5);

  CHECK_ERROR(optim::Schedule(sgd, halving, {.groups = {0}}).load_state_dict(schedule.state_dict()),
              "group 0 has no learning rate");
  CHECK_ERROR(optim::Schedule(sgd, halving, {.groups = {3}}), "there is no group 3 among 3");
}

TEST_CASE("two schedules may follow each other on a group, but not take turns") {
  optim::SGD sgd = sgd_with_rate(1);
  optim::Schedule first(sgd, halving), second(sgd, halving);

  first.step();
  first.step();
  second.step();
  second.step();
  CHECK_ERROR(first.step(), "takes turns with another on group 0");
}

template <class Object, class Use>
void check_moved_from(Object object, const Use& use) {
  const Object owner = std::move(object);
  CHECK_ERROR(use(object), "used after it was moved from");  // NOLINT(bugprone-use-after-move)
}

TEST_CASE("using an object that was moved from is an error") {
  const dist::Group alone(device());

  check_moved_from(sgd_with_rate(1), [](auto& sgd) { sgd.step(); });
  check_moved_from(nn::Linear(1, 1), [](auto& layer) { layer.parameters(); });
  check_moved_from(nn::Sequential(nn::ReLU()), [](auto& layers) { layers(ones({1})); });
  check_moved_from(alone, [](auto& group) { group.barrier(); });
  check_moved_from(dist::GradientSync(alone, {}), [](auto& sync) { sync.backward({}, 0); });
  check_moved_from(dist::Monitor(alone), [](auto& monitor) { monitor.step(1); });

  const data::Dataset rows = data::from_tensors({ones({3})});
  const auto size = [](auto& object) { object.size(); };

  check_moved_from(rows, size);
  check_moved_from(data::Loader(rows), [](auto& loader) { loader.next(); });
  check_moved_from(data::Corpus(data::LabelledText{.texts = {"a text"}}), size);
  check_moved_from(data::Vocabulary(std::vector<std::string>{"a text"}), size);
  check_moved_from(data::WordCounts(), [](auto& counts) { counts.add("a text"); });

  const ScratchFolder folder;
  check_moved_from(dist::Checkpoint(folder.path("run"), alone), [](auto& checkpoint) { checkpoint.save(); });
}

TEST_CASE("a checkpoint follows its items, and names one that is gone") {
  const ScratchFolder folder;
  const dist::Group alone(device());
  dist::Checkpoint checkpoint(folder.path("run"), alone);

  auto first = std::make_unique<nn::Linear>(2, 2);
  checkpoint.track(alone, {{"model", *first}});

  std::optional<nn::Linear> moved(std::move(*first));
  first.reset();
  checkpoint.save();
  CHECK_EQUAL(dist::load_checkpoint(folder.path("run"), "world/model").at("weight"), moved->weight);

  moved.reset();
  CHECK_ERROR(checkpoint.save(), "the item world/model no longer exists");
}

TEST_CASE("an iterator follows its loader") {
  auto first =
      std::make_unique<data::Loader>(data::from_tensors({arange(3)}), data::LoaderOptions{.shuffle = false});
  data::Loader::Iterator batches = first->begin();

  std::optional<data::Loader> moved(std::move(*first));
  first.reset();
  CHECK((*++batches)[0].item() == 1);

  moved.reset();
  CHECK_ERROR(++batches, "its loader no longer exists");
}

TEST_CASE("operands, lookups, samples and op names outlive what they were made from") {
  const Tensor x = ones({2}, here()).requires_grad_();
  const Operand twice = x * 2;
  CHECK_EQUAL(twice + x, full({2}, 3));

  std::optional<dist::ShardedTable> table(std::in_place, dist::Group(device()), 3, 2);
  const Tensor weight = table->weight;
  const std::vector<dist::Lookup> lookups = {{*table, arange(3, device())}};
  table.reset();
  CHECK_EQUAL(dist::fetch(lookups)[0].rows, weight);

  const data::Samples samples(std::vector<int64_t>{4, 5});
  const std::vector<int64_t> in_its_place = {0, 0};
  CHECK(samples.indices()[0] + in_its_place[0] == 4);

  const Tensor y = autograd::record((std::string(40, 'n') + "ame").c_str(), x.detach(), {x}, [](auto&) {});
  CHECK_ERROR(y.grad(), std::string(40, 'n') + "ame");
}

TEST_CASE("a span of a batch has its fields") {
  const data::Batch batch = {ones({5, 1}), zeros({5, 2})};
  CHECK(std::span<const Tensor>(batch).size() == 2);
}

TEST_CASE("sample keys may end in any order") {
  const Tensor x = ones({2, 64}, here());
  const auto keys = [](int64_t first) { return std::make_unique<SampleKeys>(arange(2, device()) + first); };

  auto outer = keys(0);
  auto inner = keys(7);
  outer.reset();
  const Tensor dropped = dropout(x, 0.5);
  inner.reset();

  CHECK_NOTHROW(dropout(ones({3}, here()), 0.5));
  inner = keys(7);
  CHECK_EQUAL(dropout(x, 0.5), dropped);
}

}  // namespace
}  // namespace tandem::test
