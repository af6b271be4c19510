// Datasets that are larger than the loader's memory budget.

#include <set>

#include "numbers.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Windows of 30 numbers in each of 64 lanes.
constexpr int64_t small_budget = 64'000;

/// Ten classes that overlap, as many of each, in the order of their labels.
data::Batch sorted_blobs(int64_t count, const Tensor& centres) {
  const Tensor labels = (arange(count).to(DType::float32) * 10 / count).to(DType::int64);
  return {embedding(labels, centres) + randn({count, centres.size(1)}), labels};
}

data::Dataset in_ranges(const data::Batch& whole) {
  const auto read = [whole](int64_t first, const data::Batch& rows) {
    for (const int field : {0, 1}) {
      rows[field].copy_(whole[field].slice(0, first, first + rows.size()));
    }
  };
  return data::from_ranges(whole.size(), data::from_tensors({whole[0], whole[1]}).fields(), read);
}

double held_out_loss(const data::Dataset& rows, const data::LoaderOptions& options,
                     const data::Batch& held_out) {
  manual_seed(0);
  const nn::Linear model(held_out[0].size(1), 10);
  optim::SGD sgd(model.parameters(), {.lr = 0.1});

  for (const data::Batch& batch : data::Loader(rows, options)) {
    sgd.zero_grad();
    cross_entropy(model(batch[0]), batch[1]).backward();
    sgd.step();
  }
  return cross_entropy(model(held_out[0]), held_out[1]).item();
}

}  // namespace

TEST_CASE("each streamed sample comes exactly once an epoch, under any budget") {
  for (const int64_t budget : {56, 700, 5000, 20'000}) {
    for (const int64_t count : {5, 63, 2048, 3001}) {
      CAPTURE(budget);
      data::Loader loader(numbers_in_ranges(count), {.batch_size = 100, .memory_budget = budget});

      CHECK(holds_each_once(joined(batches_of_epoch(loader)), count));
      CHECK(holds_each_once(joined(batches_of_epoch(loader)), count));
    }
  }
}

TEST_CASE("streamed samples know their numbers") {
  const data::Dataset both =
      numbers_in_ranges(9001).map([](data::Samples& samples, const data::Batch& batch) {
        return data::Batch{batch[0], tensor(Numbers(samples.indices().begin(), samples.indices().end()))};
      });

  for (const bool shuffle : {true, false}) {
    for (const data::Batch& batch :
         data::Loader(both, {.batch_size = 3000, .shuffle = shuffle, .memory_budget = small_budget})) {
      CHECK_EQUAL(batch[0], batch[1]);
    }
  }
}

TEST_CASE("a streamed order depends on the seed and the epoch, and not on the batch size") {
  const auto halves = [](int64_t batch_size, uint64_t seed) {
    data::Loader loader(numbers_in_ranges(8000),
                        {.batch_size = batch_size, .seed = seed, .memory_budget = small_budget});
    std::vector<std::set<int64_t>> first_halves;

    for (int epoch = 0; epoch < 2; ++epoch) {
      const Numbers seen = joined(batches_of_epoch(loader));
      first_halves.emplace_back(seen.begin(), seen.begin() + 4000);
    }
    return first_halves;
  };

  const auto expected = halves(50, 1);
  CHECK(expected[0] != expected[1]);
  CHECK(halves(1000, 1) == expected);
  CHECK(halves(50, 2)[0] != expected[0]);
}

TEST_CASE("any number of ranks streams the same global batches") {
  for (const bool shuffle : {true, false}) {
    for (const int64_t batch_size : {30, 2100}) {
      const data::LoaderOptions options = {
          .batch_size = batch_size, .shuffle = shuffle, .memory_budget = 20'000};
      const std::vector<Numbers> expected = united_batches(numbers_in_ranges(4201), options, 1);
      CHECK(std::ranges::is_sorted(joined(expected)) == !shuffle);

      for (const int ranks : {2, 3, 7}) {
        CHECK(united_batches(numbers_in_ranges(4201), options, ranks) == expected);
      }
    }
  }
}

TEST_CASE("each rank reads about its own share, in long runs") {
  constexpr int64_t count = 200'003;
  const auto check_share = [](const data::LoaderOptions& options, double most) {
    Reads reads;
    {
      data::Loader loader(numbers_in_ranges(count, &reads), options);
      batches_of_epoch(loader);
    }
    CHECK(reads.rows < most * count);
    CHECK(reads.rows / reads.calls > 20);  // of 46 rows to a block
  };

  for (int rank = 0; rank < 4; ++rank) {
    data::LoaderOptions options = {.shard = {rank, 4}, .memory_budget = 400'000, .workers = 0};

    for (const int64_t batch_size : {64, 100, 1001}) {
      options.batch_size = batch_size;
      check_share(options, 0.29);
    }

    options.shard.weights = {4, 2, 1, 1};
    check_share(options, options.shard.weights[rank] / 8 + 0.04);

    check_share({.batch_size = 4096, .shuffle = false, .shard = {rank, 4}, .memory_budget = 400'000}, 0.33);
  }
}

TEST_CASE("a dataset that fits in the budget is read once, and shuffled like tensors") {
  Reads reads;
  data::Loader held(numbers_in_ranges(6000, &reads), {.batch_size = 64, .memory_budget = small_budget});
  data::Loader tensors(numbers(6000), {.batch_size = 64});

  CHECK(batches_of_epoch(held) == batches_of_epoch(tensors));
  CHECK(batches_of_epoch(held) == batches_of_epoch(tensors));
  CHECK(reads.rows == 6000);
}

TEST_CASE("a streaming loader stays within its budget") {
  constexpr int64_t budget = 4 << 20;
  const data::Dataset wide =
      data::from_ranges(40'000, {{.shape = {256}}}, [](int64_t, const data::Batch&) {});

  const int64_t before = memory_stats(Device::cpu()).bytes_in_use;
  int64_t peak = 0;

  for ([[maybe_unused]] const data::Batch& batch :
       data::Loader(wide, {.batch_size = 100, .memory_budget = budget, .workers = 2})) {
    peak = std::max(peak, memory_stats(Device::cpu()).bytes_in_use - before);
  }
  CHECK(peak > budget / 2);
  CHECK(peak <= budget);
}

TEST_CASE("resuming a stream reads nothing that came before, on any number of ranks") {
  const data::LoaderOptions options = {.batch_size = 1000, .seed = 5, .memory_budget = small_budget};
  data::Loader unbroken(numbers_in_ranges(50'000), options);
  Numbers seen;
  for (int batch = 0; batch < 45; ++batch) {
    seen = joined({seen, next_numbers(unbroken)});
  }
  const StateDict state = unbroken.state_dict();

  Reads reads;
  data::Loader resumed(numbers_in_ranges(50'000, &reads), {.batch_size = 1000, .workers = 0});
  resumed.load_state_dict(state);
  CHECK(batches_of_epoch(resumed) == batches_of_epoch(unbroken));
  CHECK(reads.rows <= 5000 + 64 * 30);
  CHECK(next_numbers(resumed) == next_numbers(unbroken));

  for (int rank = 0; rank < 3; ++rank) {
    data::Loader part(numbers_in_ranges(50'000), {.batch_size = 77, .shard = {rank, 3}});
    part.load_state_dict(state);
    seen = joined({seen, joined(batches_of_epoch(part))});
  }
  CHECK(holds_each_once(seen, 50'000));
}

TEST_CASE("a smaller budget cannot finish an epoch, but can start one") {
  data::Loader large(numbers_in_ranges(9000), {.batch_size = 5000, .memory_budget = small_budget});
  data::Loader small(numbers_in_ranges(9000), {.batch_size = 5000, .memory_budget = 10'000});

  large.next();
  CHECK_ERROR(small.load_state_dict(large.state_dict()), "memory budget of 62.5 KiB");

  large.next();
  small.load_state_dict(large.state_dict());
  CHECK(small.next().size() == 5000);
  CHECK(small.epoch() == 1);
}

TEST_CASE("a larger budget keeps the saved order, wherever the run stopped") {
  for (const int batches : {0, 1, 2}) {
    CAPTURE(batches);
    data::Loader unbroken(numbers_in_ranges(9000), {.batch_size = 5000, .memory_budget = small_budget});
    for (int batch = 0; batch < batches; ++batch) {
      unbroken.next();
    }

    data::Loader large(numbers_in_ranges(9000), {.batch_size = 5000});
    large.load_state_dict(unbroken.state_dict());

    for (int batch = 0; batch < 4; ++batch) {
      CHECK(next_numbers(large) == next_numbers(unbroken));
    }
  }
}

TEST_CASE("rows that were held in memory resume under any budget that holds them") {
  data::Loader unbroken(numbers_in_ranges(9000), {.batch_size = 5000});
  data::Loader holding(numbers_in_ranges(9000), {.batch_size = 5000, .memory_budget = 100'000});
  batches_of_epoch(unbroken);

  holding.load_state_dict(unbroken.state_dict());
  CHECK(next_numbers(holding) == next_numbers(unbroken));
}

TEST_CASE("a loader that took a smaller budget from one state gets its own back with another") {
  data::Loader large(numbers_in_ranges(9000), {.batch_size = 100, .memory_budget = small_budget});
  data::Loader small(numbers_in_ranges(9000), {.batch_size = 100, .memory_budget = 10'000});
  large.next();
  small.next();

  const StateDict own = large.state_dict();
  const Numbers expected = next_numbers(large);

  large.load_state_dict(small.state_dict());
  large.load_state_dict(own);
  CHECK(next_numbers(large) == expected);
}

TEST_CASE("a budget that is too small for a row is refused with the one that would do") {
  CHECK_ERROR(data::Loader(numbers_in_ranges(100), {.memory_budget = 55}),
              "rows of 8 bytes need at least 56");
  CHECK_ERROR(data::Loader(numbers(100), {.memory_budget = -1}), "memory_budget is -1");
}

TEST_CASE("rows that are sorted by label train as well as shuffled ones") {
  constexpr int64_t count = 40'000;
  manual_seed(1);
  const Tensor centres = randn({10, 8});
  const data::Batch sorted = sorted_blobs(count, centres);
  const data::Batch held_out = sorted_blobs(4000, centres);

  // The budget is a tenth of the rows.
  const data::LoaderOptions streaming = {.batch_size = 64, .memory_budget = count * 4};
  const double streamed = held_out_loss(in_ranges(sorted), streaming, held_out);
  const double shuffled = held_out_loss(data::from_tensors({sorted[0], sorted[1]}), streaming, held_out);
  const double in_order = held_out_loss(in_ranges(sorted), {.batch_size = 64, .shuffle = false}, held_out);

  INFO("streamed ", streamed, ", shuffled ", shuffled, ", in order ", in_order);
  CHECK(streamed < 1.02 * shuffled);
  CHECK(in_order > 2 * shuffled);
}
