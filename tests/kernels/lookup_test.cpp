#include <numeric>

#include "kernel_testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

constexpr int64_t rows_to_look_up = 11;

/// A table and bags of ids, some of which are -1.
struct TableAndBags {
  int64_t width, bags, length;
  Values table = sample(rows_to_look_up * width, 1);
  Values ids = sample(bags * length, width, DType::int32, -1, rows_to_look_up);

  Tensor table_tensor(int64_t misalignment = 0) const {
    return on_device(table, {rows_to_look_up, width}, DType::float32, misalignment);
  }
  Tensor id_tensor(DType dtype = DType::int32) const { return on_device(ids, {bags, length}, dtype); }

  double element(int64_t slot, int64_t column) const {
    return ids[slot] < 0 ? 0 : table[static_cast<int64_t>(ids[slot]) * width + column];
  }
};

/// Of all kinds of width, with empty batches, empty bags and long bags among them.
std::vector<TableAndBags> mixed_lookups(int count) {
  const std::vector<int64_t> widths = {4, 1, 0, 64, 3, 132, 70};
  const std::vector<int64_t> lengths = {3, 1, 0, 19, 2};

  std::vector<TableAndBags> lookups;
  for (int i = 0; i < count; ++i) {
    lookups.push_back(
        {widths[i % widths.size()], i < 30 ? (5 + i) % 6 : i % 11 == 0, lengths[i % lengths.size()]});
  }
  return lookups;
}

/// A short list of jobs, a long one, and more than the arguments of a kernel hold.
const std::vector<int> list_lengths = {0, 7, 27, 450};

}  // namespace

TEST_CASE("select_rows takes any number of tables, and gives zeros for padding") {
  for (const int count : list_lengths) {
    const std::vector<TableAndBags> cases = mixed_lookups(count);
    std::vector<Guarded> outs;
    std::vector<detail::Selection> lookups;

    for (int i = 0; i < count; ++i) {
      const TableAndBags& each = cases[i];
      const Guarded& out = outs.emplace_back(Shape{each.bags, each.length, each.width});
      lookups.push_back({out.tensor(), each.table_tensor(i % 4 == 3), each.id_tensor(id_dtypes[i % 2]), -1});
    }
    kernels().index.select_rows(lookups);

    for (int i = 0; i < count; ++i) {
      INFO("lookup ", i, " of ", count);
      const TableAndBags& each = cases[i];
      CHECK_EQUAL(outs[i], generate(outs[i].tensor().numel(), [&](int64_t at) {
                    return each.element(at / each.width, at % each.width);
                  }));
    }
  }
}

TEST_CASE("pool_rows takes any number of tables, with or without weights") {
  for (const int count : list_lengths) {
    const std::vector<TableAndBags> cases = mixed_lookups(count);
    const Values weights = sample(100, 3);
    std::vector<Guarded> outs;
    std::vector<detail::PooledLookup> lookups;

    for (int i = 0; i < count; ++i) {
      const TableAndBags& each = cases[i];
      const Guarded& out = outs.emplace_back(Shape{each.bags, each.width});
      lookups.push_back({out.tensor(), each.table_tensor(i % 4 == 3), each.id_tensor(), -1});

      const Values some(weights.begin(), weights.begin() + std::ssize(each.ids));
      if (i % 2 == 1) lookups.back().weights = on_device(some, {each.bags, each.length});
    }
    kernels().index.pool_rows(lookups);

    for (int i = 0; i < count; ++i) {
      INFO("lookup ", i, " of ", count);
      const TableAndBags& each = cases[i];

      Values expected(each.bags * each.width);
      for (int64_t slot = 0; slot < std::ssize(each.ids); ++slot) {
        for (int64_t column = 0; column < each.width; ++column) {
          const double weight = i % 2 == 1 ? weights[slot] : 1;
          expected[slot / each.length * each.width + column] += weight * each.element(slot, column);
        }
      }
      CHECK_CLOSE(outs[i], expected, 1e-5);
    }
  }
}

TEST_CASE("score_rows multiplies each bag's rows with its vector") {
  for (const int64_t width : {0, 1, 3, 8, 64, 70, 132, 260}) {
    for (const int64_t length : {0, 1, 6, 19}) {
      INFO("bags of ", length, ", width ", width);
      TableAndBags each = {width, 5, length};
      std::ranges::replace(each.ids, -1, 0);

      const Values vectors = sample(each.bags * width, 2);
      const Guarded out({each.bags, length});
      kernels().index.score_rows(out.tensor(), each.table_tensor(), each.id_tensor(id_dtypes[length % 2]),
                                 on_device(vectors, {each.bags, width}, DType::float32, length == 1));

      const auto score = [&](int64_t slot) {
        const Values row = generate(width, [&](int64_t column) { return each.element(slot, column); });
        return std::inner_product(row.begin(), row.end(), vectors.begin() + slot / length * width, 0.0);
      };
      CHECK_CLOSE(out, generate(each.bags * length, score), 1e-5);
    }
  }
}

TEST_CASE("copy_all copies any number of tensors, however they lie") {
  for (const int count : {1, 7, 700}) {
    std::vector<Guarded> outs;
    std::vector<Values> expected;
    std::vector<detail::TensorCopy> copies;

    for (int i = 0; i < count; ++i) {
      const DType dtype = all_dtypes[i % all_dtypes.size()];
      const int64_t rows = i == 1 ? 70 : i == 2 ? 0 : 3;
      const Tensor whole = on_device(sample_of(dtype, rows * 8, i), {rows, 8}, dtype);

      const std::vector views = {whole.slice(1, 4, 8), whole, whole.select(1, 3), whole.slice(1, 1, 4),
                                 whole.slice(1, 0, 8, 2)};
      const Tensor in = i == 5 ? whole.transpose() : views[i % views.size()];

      outs.emplace_back(in.shape(), i == 6 ? DType::int32 : dtype);
      expected.push_back(values_of(in.to(outs.back().tensor().dtype()).contiguous()));
      copies.push_back({outs.back().tensor(), in});
    }
    kernels().elementwise.copy_all(copies);

    for (int i = 0; i < count; ++i) {
      INFO("copy ", i, " of ", count);
      CHECK_EQUAL(outs[i], expected[i]);
    }
  }
}
