#include <tandem/autograd/internal/leaf.h>

#include "kernel_testing.h"

// These tensors are huge, but only a few of their elements are ever touched.

using namespace tandem;
using namespace tandem::test;

namespace {

constexpr int64_t past_int32 = (int64_t{1} << 31) + 64;

/// Gives the huge blocks back when a test ends.
struct ReleasesMemory {
  ReleasesMemory() = default;
  ReleasesMemory(const ReleasesMemory&) = delete;
  ReleasesMemory& operator=(const ReleasesMemory&) = delete;
  ~ReleasesMemory() { release_cached_memory(device()); }
};

}  // namespace

TEST_CASE_FIXTURE(ReleasesMemory, "elementwise kernels reach elements past 2^31") {
  // Every stride fits in 32 bits; only the offsets do not.
  const Tensor memory = empty({past_int32 + 8}, here(DType::bfloat16));
  const Tensor rows = detail::strided_view(memory, {3, 4}, {past_int32 / 2, 1});
  const Tensor last_row = detail::strided_view(memory, {4}, {1}, past_int32);
  auto& elementwise = kernels().elementwise;

  elementwise.fill(rows, 5);
  CHECK_EQUAL(last_row, Values(4, 5));

  elementwise.copy(rows, on_device(generate(12, [](int64_t i) { return i; }), {3, 4}));
  run_map(detail::MapOp::neg, rows, rows);
  run_map(detail::MapOp::add, rows, rows, rows);
  CHECK_EQUAL(last_row, Values({-16, -18, -20, -22}));

  const Guarded flags({3, 4}, DType::boolean);
  run_map(detail::MapOp::less, flags.tensor(), rows, -19);
  CHECK_EQUAL(flags, generate(12, [](int64_t i) { return i >= 10; }));
}

TEST_CASE_FIXTURE(ReleasesMemory, "embedding and optimizer kernels reach rows past 2^31 elements") {
  constexpr int64_t width = 8;
  constexpr int64_t last = past_int32 / width;
  const Tensor table = empty({last + 1, width}, here());
  const Tensor row = table[last].fill_(3);
  const Guarded out({1, width});

  for (const DType dtype : id_dtypes) {
    kernels().index.select_rows({out.tensor(), table, on_device({last}, {1}, dtype)});
    CHECK_EQUAL(out, Values(width, 3));

    kernels().index.pool_rows({out.tensor(), table, on_device({last, last}, {1, 2}, dtype)});
    CHECK_EQUAL(out, Values(width, 6));
  }

  const RowSparse rows = {on_device({last}, {1}, DType::int64), on_device(Values(width, 2), {1, width})};
  kernels().index.add_rows(table, rows);
  CHECK_EQUAL(row, Values(width, 5));

  detail::leaf_of(table.requires_grad_())->receive(rows);
  optim::SGD({{"table", table}}, {.lr = 0.5}).step();
  CHECK_EQUAL(row, Values(width, 4));
}
