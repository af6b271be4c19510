// Fields of bags through datasets and the loader, and `random_split`.

#include <numeric>
#include <set>

#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Mostly short, with a few very long ones.
std::vector<int64_t> bag_of_sample(int64_t sample) {
  std::vector<int64_t> ids(sample % 500 == 7 ? 3000 : sample % 5);
  std::iota(ids.begin(), ids.end(), sample << 33);
  return ids;
}

/// A sample's number, and its bag, whose weights are all that number.
data::Dataset numbered_bags(int64_t size) {
  const auto read = [](int64_t first, const data::Batch& rows) {
    for (int64_t row = 0; row < rows.size(); ++row) {
      const std::vector<int64_t> ids = bag_of_sample(first + row);
      rows[0].data<int64_t>()[row] = first + row;
      if (!ids.empty()) rows.write_bag(1, row, ids, std::vector<float>(ids.size(), first + row));
    }
  };
  return data::from_ranges(
      size, {{.dtype = DType::int64}, {.bags = {{.has_weights = true, .mean_length = 8}}}}, read);
}

/// The numbers of an epoch's samples, each of which must have its own bag.
std::vector<int64_t> checked_epoch(data::Loader loader) {
  std::vector<int64_t> seen;

  for (const data::Batch& batch : loader) {
    std::vector<int64_t> ids, offsets;
    std::vector<float> weights;

    for (const int64_t sample : batch[0].to_vector<int64_t>()) {
      offsets.push_back(std::ssize(ids));
      std::ranges::copy(bag_of_sample(sample), std::back_inserter(ids));
      weights.resize(ids.size(), sample);
      seen.push_back(sample);
    }

    const Bags bags = batch.bags(1);
    const auto end = bags.end.item<int64_t>();
    CHECK(bags.ids.device() == device());
    CHECK(bags.offsets.to_vector<int64_t>() == offsets);
    CHECK(bags.ids.slice(0, 0, end).to_vector<int64_t>() == ids);
    CHECK(bags.weights.slice(0, 0, end).to_vector() == weights);
  }
  return seen;
}

std::vector<int64_t> sorted_numbers(std::vector<int64_t> numbers) {
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<int64_t> first_field_of(const data::Dataset& dataset) {
  if (dataset.size() == 0) return {};
  return data::Loader(dataset, {.batch_size = dataset.size(), .shuffle = false})
      .next()[0]
      .to_vector<int64_t>();
}

}  // namespace

TEST_CASE("bags stay with their samples, in memory and streamed, with workers and without") {
  for (const int64_t budget : {int64_t{1} << 30, int64_t{150'000}}) {
    for (const int workers : {0, 2}) {
      const data::LoaderOptions options = {
          .batch_size = 300, .device = device(), .memory_budget = budget, .workers = workers};
      CHECK(sorted_numbers(checked_epoch(data::Loader(numbered_bags(2000), options))) ==
            arange(2000).to_vector<int64_t>());
    }
  }
}

TEST_CASE("a shard without samples gets no bags") {
  size_t samples = 0;

  for (int index = 0; index < 3; ++index) {
    samples += checked_epoch(
                   data::Loader(numbered_bags(1), {.batch_size = 4, .shard = {index, 3}, .device = device()}))
                   .size();
  }
  CHECK(samples == 1);
}

TEST_CASE("bags pass through zip, map and random_split, and can be made by a transform") {
  const data::Batch all = data::Loader(numbered_bags(600), {.batch_size = 600, .shuffle = false}).next();
  const data::Dataset zipped = data::zip({data::from_tensors({all[0]}), data::from_bags(all.bags(1))});

  const data::Dataset rebuilt = zipped.map([](data::Samples&, const data::Batch& batch) {
    data::Batch result = {batch[0]};
    result.append(Bags{batch.bags(1).ids + 0, batch.bags(1).offsets, batch.bags(1).weights});
    return result;
  });

  for (const data::Dataset& dataset : {zipped, rebuilt, numbered_bags(600).map(data::add_keys())}) {
    CHECK(checked_epoch(
              data::Loader(data::random_split(dataset, 100).rest, {.batch_size = 64, .device = device()}))
              .size() == 500);
  }
}

TEST_CASE("on a GPU a loader's bags soon keep their shape") {
  data::Loader loader(numbered_bags(2000), {.batch_size = 100, .device = device()});
  std::set<int64_t> sizes;

  for (const data::Batch& batch : loader) {
    sizes.insert(batch.bags(1).ids.numel());
  }
  CHECK((sizes.size() <= 3) == device().is_cuda());
}

TEST_CASE("a fingerprint covers the ids in bags, and where they part") {
  const auto of = [](std::initializer_list<int64_t> ids, std::initializer_list<int64_t> offsets) {
    return data::fingerprint(data::from_bags({tensor<int64_t>(ids), tensor<int64_t>(offsets)}));
  };

  CHECK(of({1, 2, 3}, {0, 1}) == of({1, 2, 3}, {0, 1}));
  CHECK(of({1, 2, 3}, {0, 1}) != of({1, 2, 4}, {0, 1}));
  CHECK(of({1, 2, 3}, {0, 1}) != of({1, 2, 3}, {0, 2}));
}

TEST_CASE("misused bags are errors") {
  const data::Batch batch = data::Loader(numbered_bags(3), {.batch_size = 3}).next();
  const std::vector<int64_t> ids = {1, 2};

  CHECK_ERROR(batch[1], "field 1 is bags of ids, not a tensor");
  CHECK_ERROR(batch.write_bag(1, 0, ids), "only a dataset's reader");
  CHECK_ERROR(data::from_bags({arange(3), tensor<int64_t>({0, 4})}), "bag 0 of field 0 reaches from 0 to 4");
  CHECK_ERROR(data::from_bags({arange(3), tensor<int64_t>({1, 2})}), "reaches from 1 to 2");

  const data::Dataset unweighted(2, {{.bags = {{.has_weights = true}}}},
                                 [&](data::Samples&, const data::Batch& rows) { rows.write_bag(0, 0, ids); });
  CHECK_ERROR(data::Loader(unweighted, {}).next(), "has weights, but a bag of 2 ids comes with 0");
}

TEST_CASE("a random split has each sample once, and its smaller part one of each stretch") {
  for (const auto& [size, count] : {std::pair{150, 15}, {101, 37}, {10, 5}, {7, 1}, {7, 0}, {40'000, 3}}) {
    CAPTURE(size);
    const auto [rest, chosen] = data::random_split(numbered_bags(size), count, 5);
    std::vector<int64_t> all = first_field_of(chosen);

    const data::DatasetSplit opposite = data::random_split(numbered_bags(size), size - count, 5);
    CHECK(opposite.chosen.size() == size - count);
    CHECK(first_field_of(2 * count < size ? opposite.rest : opposite.chosen) == all);

    for (int64_t stretch = 0; stretch < count; ++stretch) {
      CHECK(all.at(stretch) >= stretch * size / count);
      CHECK(all.at(stretch) < (stretch + 1) * size / count);
    }
    std::ranges::copy(first_field_of(rest), std::back_inserter(all));
    CHECK(sorted_numbers(all) == arange(size).to_vector<int64_t>());
  }

  const data::Dataset numbers = data::from_tensors({arange(100)});
  CHECK(first_field_of(data::random_split(numbers, 10, 1).chosen) !=
        first_field_of(data::random_split(numbers, 10, 2).chosen));
  CHECK_ERROR(data::random_split(numbers, 101), "cannot choose 101 of 100");
}
