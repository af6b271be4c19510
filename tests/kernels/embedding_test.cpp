#include <cmath>
#include <map>

#include "kernel_testing.h"
#include "support/row_sums.h"

using namespace tandem;
using namespace tandem::test;
using detail::no_id;

namespace {

/// A few ids are very frequent, as words are.
Values zipf_ids(int64_t count, int64_t table_rows, int seed) {
  const Values exponents = sample(count, seed, DType::float32, 0, 0.999);
  return generate(count, [&](int64_t i) { return std::floor(std::pow(table_rows + 1, exponents[i])) - 1; });
}

/// A row-sparse tensor on the host.
struct Rows {
  int64_t width;
  std::map<int64_t, Values> by_id = {};

  void add(int64_t id, const Values& from, int64_t row, double scale = 1) {
    Values& sums = by_id.try_emplace(id, width).first->second;
    for (int64_t column = 0; column < width; ++column) {
      sums[column] += scale * from[row * width + column];
    }
  }

  /// With `spare` unused slots, whose values must not be read.
  RowSparse to_device(int64_t spare) const {
    Values ids, values;
    for (const auto& [id, row] : by_id) {
      ids.push_back(id);
      values.insert(values.end(), row.begin(), row.end());
    }

    const int64_t capacity = std::ssize(ids) + spare;
    ids.resize(capacity, RowSparse::unused);
    values.resize(capacity * width, NAN);
    return {on_device(ids, {capacity}, DType::int64), on_device(values, {capacity, width})};
  }
};

Rows random_rows(int64_t count, int64_t table_rows, int64_t width, int seed) {
  const Values ids = zipf_ids(count, table_rows, seed);
  const Values values = sample(count * width, seed, DType::bfloat16);

  Rows rows{width};
  for (int64_t i = 0; i < count; ++i) {
    rows.add(ids[i], values, i);
  }
  return rows;
}

void check_rows(const RowSparse& actual, const Rows& expected, int64_t gpu_capacity, double tolerance) {
  const int64_t in_use = std::ssize(expected.by_id);
  const int64_t capacity = device().is_cpu() ? in_use : gpu_capacity;
  const RowSparse wanted = expected.to_device(capacity - in_use);

  REQUIRE(actual.values.shape() == wanted.values.shape());
  CHECK_EQUAL(actual.ids, wanted.ids);
  CHECK_CLOSE(actual.values.slice(0, 0, in_use), wanted.values.slice(0, 0, in_use), tolerance);
}

struct Bags {
  Values ids;
  int64_t length;
  int64_t table_rows;
  int64_t width;
  int64_t padding_id = no_id;
  DType id_dtype = DType::int64;
  int64_t misalignment = 0;

  int64_t count() const { return std::ssize(ids) / length; }
  Tensor id_tensor() const { return on_device(ids, {count(), length}, id_dtype, misalignment); }
};

void check_pool(const Bags& bags, bool mean) {
  INFO(bags.count(), " bags of ", bags.length, ", width ", bags.width, ", mean ", mean);
  const int64_t width = bags.width;
  const Values table = sample(bags.table_rows * width, 1, DType::float32, -0.5, 1);

  Values expected(bags.count() * width);
  Values scales(bags.count());
  for (int64_t bag = 0; bag < bags.count(); ++bag) {
    Values ids(bags.ids.begin() + bag * bags.length, bags.ids.begin() + (bag + 1) * bags.length);
    std::erase(ids, bags.padding_id);
    scales[bag] = ids.empty() ? 0 : 1.0 / ids.size();

    for (const int64_t id : ids) {
      for (int64_t column = 0; column < width; ++column) {
        expected[bag * width + column] += table[id * width + column] * (mean ? scales[bag] : 1);
      }
    }
  }

  const Guarded out({bags.count(), width});
  const Guarded out_scales({bags.count()});
  kernels().index.pool_rows({out.tensor(),
                             on_device(table, {bags.table_rows, width}, DType::float32, bags.misalignment),
                             bags.id_tensor(), bags.padding_id, mean ? out_scales.tensor() : Tensor()});

  CHECK_CLOSE(out, expected, tolerance_of(DType::float32));
  if (mean) CHECK_CLOSE(out_scales, scales, 1e-7);
}

void check_sum_by_id(const Bags& bags, bool scaled) {
  INFO(bags.count(), " bags of ", bags.length, " in ", bags.table_rows, " rows of ", bags.width);
  const Values grad = sample(bags.count() * bags.width, 1, DType::float32, -0.5, 1);
  const Values scales = sample(bags.count(), 2, DType::float32, 0, 1);
  const int64_t slots = std::ssize(bags.ids);

  Rows expected{bags.width};
  for (int64_t slot = 0; slot < slots; ++slot) {
    const int64_t id = bags.ids[slot];
    const int64_t bag = slot / bags.length;
    if (id != bags.padding_id && id >= 0 && id < bags.table_rows)
      expected.add(id, grad, bag, scaled ? scales[bag] : 1);
  }

  const Tensor grads = on_device(grad, {bags.count(), bags.width}, DType::float32, bags.misalignment);
  const Tensor weights = scaled ? on_device(scales, {bags.count()}) : Tensor();
  const RowSparse sums = sum_by_id({bags.id_tensor(), grads, weights, bags.padding_id}, bags.table_rows);
  check_rows(sums, expected, std::min(slots, bags.table_rows), 1e-5);
}

}  // namespace

TEST_CASE("pool sums or averages bags of any width and length") {
  for (const bool mean : {false, true}) {
    for (const int64_t width : row_widths) {
      check_pool({zipf_ids(5 * 3, 13, 1), 3, 13, width}, mean);
    }
    check_pool({{}, 3, 13, 4}, mean);
    check_pool({zipf_ids(35, 13, 1), 1, 13, 4}, mean);
    check_pool({zipf_ids(2 * 131, 13, 1), 131, 13, 64, 0, DType::int32, 1}, mean);
  }
}

TEST_CASE("pool leaves out padding, and an empty bag gives zero") {
  for (const bool mean : {false, true}) {
    check_pool({{2, 0, 2, 2, 2, 2, 1, 3, 4}, 3, 5, 20, 2}, mean);
    check_pool({{-1, 0, -1, -1, -1, -1, 1, 3, 4}, 3, 5, 20, -1, DType::int32}, mean);
  }

  const Guarded out({2, 3});
  const Guarded scales({2});
  kernels().index.pool_rows({out.tensor(), on_device(sample(3, 1), {1, 3}),
                             on_device({}, {2, 0}, DType::int64), no_id, scales.tensor()});
  CHECK_EQUAL(out, Values(6));
  CHECK_EQUAL(scales, Values(2));
}

TEST_CASE("an id outside the table is reported with its value") {
  const Tensor table = on_device(sample(5 * 4, 1), {5, 4});
  const Tensor out = empty({3, 4}, here());

  for (const int64_t id : {int64_t{5}, int64_t{-1}, int64_t{1} << 32, no_id}) {
    const Tensor ids = tensor<int64_t>({0, id, 4}, device()).reshape({3, 1});
    const std::string message = detail::bad_id_message(id, 5);

    CHECK_ERROR(kernels().index.select_rows({out, table, ids}); synchronize(device()), message);
    CHECK_ERROR(kernels().index.pool_rows({out, table, ids, 0}); synchronize(device()), message);
  }
  CHECK_NOTHROW(synchronize(device()));
}

TEST_CASE("sum_by_id adds each slot to its id's row, for any width") {
  for (const int64_t width : row_widths) {
    check_sum_by_id({zipf_ids(7 * 3, 50, 1), 3, 50, width}, width % 2 == 0);
  }
  check_sum_by_id({zipf_ids(7 * 3, 50, 1), 3, 50, 64, no_id, DType::int32, 1}, false);
}

TEST_CASE("sum_by_id handles any number of slots and any table") {
  check_sum_by_id({{}, 1, 9, 4}, false);
  check_sum_by_id({{0}, 1, 1, 4}, true);

  // A GPU sorts 32-bit keys, and refuses larger tables.
  const int64_t largest = test::device().is_cuda() ? UINT32_MAX : int64_t{1} << 40;

  for (const int64_t table_rows : {int64_t{2}, int64_t{256}, int64_t{257}, int64_t{10'000'000}, largest}) {
    Values ids = zipf_ids(67, table_rows, 1);
    ids[5] = ids[60] = table_rows - 1;
    check_sum_by_id({ids, 1, table_rows, 4}, false);
  }
}

TEST_CASE("sum_by_id handles ids that all collide, all differ, or follow Zipf's law") {
  check_sum_by_id({Values(1031, 7), 1, 9, 4}, false);
  check_sum_by_id({Values(300, 7), 2, 9, 64}, true);
  check_sum_by_id({generate(257, [](int64_t i) { return 256 - i; }), 1, 257, 3}, false);
  check_sum_by_id({zipf_ids(131 * 8, 30'000, 1), 8, 30'000, 8, no_id, DType::int32}, true);
}

TEST_CASE("padding and bad ids add nothing to a gradient") {
  check_sum_by_id({{2, 0, 2, 2, 2, 2, 1, 0, 4}, 3, 5, 20, 2}, true);
  check_sum_by_id({{-1, 0, 5, 3, 8, -7, 3, 0x1p32, 4}, 3, 5, 20}, false);
  check_sum_by_id({Values(6, 0), 3, 5, 20, 0}, true);
}

TEST_CASE("sum_by_id repeats bit for bit") {
  const Tensor ids = on_device(zipf_ids(600, 5, 1), {600}, DType::int64);
  const Tensor grad = on_device(sample(600 * 8, 2), {600, 8});

  const RowSparse first = sum_by_id({ids, grad, {}, no_id}, 5);
  const RowSparse second = sum_by_id({ids, grad, {}, no_id}, 5);
  CHECK_EQUAL(first.values, second.values);
}

TEST_CASE("a sum takes parts that overlap, are empty or have unused slots") {
  const std::vector<Shape> part_sizes = {{9},        {0},        {0, 0},
                                         {9, 0, 14}, {150, 170}, Shape(std::vector<int64_t>(19, 3))};

  for (const Shape& sizes : part_sizes) {
    for (const Shape& table : {Shape{12, 64}, Shape{100'000, 3}}) {
      INFO("parts ", sizes, " of a table ", table);
      std::vector<RowSparse> parts;
      Rows expected{table[1]};
      int64_t slots = 0;

      for (const int64_t size : sizes) {
        const Rows part = random_rows(size, table[0], table[1], parts.size());
        for (const auto& [id, row] : part.by_id) {
          expected.add(id, row, 0);
        }
        parts.push_back(part.to_device(parts.size() % 3));
        slots += parts.back().ids.numel();
      }
      check_rows(sum_parts(parts, table[0]), expected, std::min(slots, table[0]), 1e-6);
    }
  }
}

TEST_CASE("a sum adds in the order of the parts, into new memory") {
  std::vector<RowSparse> parts;
  for (const double value : {1e8, 1.0, -1e8, 2.0}) {
    parts.push_back(Rows{1, {{3, {value}}}}.to_device(0));
  }

  check_rows(sum_parts(parts, 9), {1, {{3, {2}}}}, 4, 0);
  CHECK_FALSE(detail::shares_storage(sum_parts({parts[0]}, 9).values, parts[0].values));
}
