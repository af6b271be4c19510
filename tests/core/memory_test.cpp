#include <thread>

#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

TEST_CASE("freed memory is used again, and can be released") {
  release_cached_memory(device());
  const MemoryStats start = memory_stats(device());

  for (int i = 0; i < 3; ++i) {
    const Tensor x = empty({1 << 18}, here());
    CHECK(memory_stats(device()).bytes_in_use == start.bytes_in_use + x.nbytes());
  }

  const MemoryStats end = memory_stats(device());
  CHECK(end.allocations == start.allocations + 3);
  CHECK(end.system_allocations == start.system_allocations + 1);
  CHECK(end.bytes_in_use == start.bytes_in_use);
  CHECK(end.peak_bytes_in_use >= start.bytes_in_use + (1 << 20));
  CHECK(end.bytes_reserved == start.bytes_reserved + (1 << 20));

  release_cached_memory(device());
  CHECK(memory_stats(device()).bytes_reserved == start.bytes_reserved);
}

TEST_CASE("running out of memory says how much was asked for and what for, and does no harm") {
  const Shape too_large = {int64_t{1} << 48};

  CHECK_THROWS_AS(empty(too_large, here()), OutOfMemory);
  CHECK_ERROR(empty(too_large, here()), "asked for 1.0 PiB");
  CHECK_ERROR(empty(too_large, here()), "for a tensor of float32 [281474976710656]");
  CHECK(sum(ones({3}, here())).item() == 3);
}

TEST_CASE("a tensor may outlive the thread that made it") {
  Tensor made;
  std::thread([&] { made = ones({3}, here()) * 2; }).join();

  CHECK_EQUAL(made, tensor({2, 2, 2}));
}
