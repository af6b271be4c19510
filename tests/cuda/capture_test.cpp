#include <thread>

#include <cuda_runtime_api.h>

#include <tandem/core/internal/kernels/embedding.h>

#include "gpu.h"
#include "support/row_sums.h"

using namespace tandem;
using namespace tandem::test;

namespace {

void check_gpu_is_usable() {
  CHECK_FALSE(runtime().is_capturing());
  CHECK(sum(ones({3}).to(device())).item() == 3);
}

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("capture runs nothing, and each launch runs it all") {
  Tensor count = zeros({5}, here());
  const auto graph = runtime().capture([&] {
    CHECK(runtime().is_capturing());
    count += 1;
  });
  CHECK_EQUAL(count, zeros({5}));

  graph->launch();
  graph->launch();
  CHECK_EQUAL(count, full({5}, 2));
}

TEST_CASE("a graph of no work can be launched") {
  runtime().capture([] {})->launch();
  check_gpu_is_usable();
}

TEST_CASE("a captured step may take new memory from the system") {
  const Tensor x = ones({777}, here());
  release_cached_memory(device());

  Tensor result;
  const auto graph = runtime().capture([&] { result = sum(x * 2 + 1); });

  x.fill_(2);
  graph->launch();
  CHECK(result.item() == 5 * 777);
}

TEST_CASE("a graph keeps its temporaries to itself, until it is destroyed") {
  const Tensor x = ones({777}, here());
  Tensor result;
  auto graph = runtime().capture([&] { result = sum(x * 2); });

  const Tensor bystander = full({777}, 9, here());
  release_cached_memory(device());
  graph->launch();
  CHECK_EQUAL(bystander, full({777}, 9));

  const int64_t reserved = memory_stats(device()).bytes_reserved;
  graph->launch();
  graph.reset();
  release_cached_memory(device());

  CHECK(memory_stats(device()).bytes_reserved < reserved);
  CHECK(result.item() == 2 * 777);
}

TEST_CASE("what would wait for the GPU is an error during capture") {
  const Tensor x = ones({3}, here());
  const auto check_refused = [](const std::function<void()>& work, const std::string& what) {
    CHECK_ERROR(runtime().capture(work), "cannot " + what + " during capture on cuda:0");
    check_gpu_is_usable();
  };

  check_refused([&] { sum(x).item(); }, "read a tensor's values");
  check_refused([&] { x.copy_(ones({3})); }, "copy a tensor from the CPU");
  check_refused([] { synchronize(device()); }, "wait for the GPU");
  check_refused([] { runtime().time([] {}); }, "time the GPU");
  check_refused([] { runtime().capture([] {}); }, "start another capture");
}

TEST_CASE("an exception passes through a capture, and none of the step has run") {
  const Tensor x = zeros({3}, here());
  const auto step = [&] {
    x.fill_(1);
    throw std::logic_error("the caller's own");
  };

  CHECK_THROWS_AS(runtime().capture(step), std::logic_error);
  CHECK_EQUAL(x, zeros({3}));
}

TEST_CASE("running out of memory does not break a capture") {
  const Tensor x = zeros({3}, here());
  empty({12'345}, here());

  const auto graph = runtime().capture([&] {
    CHECK_THROWS_AS(empty({int64_t{1} << 42}, here()), OutOfMemory);
    x.fill_(1);
  });
  graph->launch();
  CHECK_EQUAL(x, ones({3}));
}

TEST_CASE("another thread may allocate pinned memory during a capture") {
  release_cached_memory(Device::cpu());
  const Tensor x = zeros({3}, here());
  Tensor batch;

  const auto graph = runtime().capture([&] {
    std::thread([&] { batch = full({3}, 4, {.pinned = true}); }).join();
    x.fill_(1);
  });
  graph->launch();
  CHECK_EQUAL(x + batch.to(device()), full({3}, 5));
}

TEST_CASE("a stream forked from the GPU's is captured with it") {
  const auto main_stream = static_cast<cudaStream_t>(runtime().native_stream());
  cudaStream_t side_stream = nullptr;
  cudaEvent_t event = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking) == cudaSuccess);
  REQUIRE(cudaEventCreate(&event) == cudaSuccess);

  const auto follow = [&](cudaStream_t later, cudaStream_t earlier) {
    CHECK(cudaEventRecord(event, earlier) == cudaSuccess);
    CHECK(cudaStreamWaitEvent(later, event) == cudaSuccess);
  };
  Tensor x = zeros({4}, here());
  Tensor y = zeros({4}, here());

  const auto graph = runtime().capture([&] {
    x += 1;
    follow(side_stream, main_stream);
    CHECK(cudaMemcpyAsync(y.raw_data(), x.raw_data(), x.nbytes(), cudaMemcpyDeviceToDevice, side_stream) ==
          cudaSuccess);
    follow(main_stream, side_stream);
    y *= 10;
  });
  graph->launch();
  graph->launch();
  CHECK_EQUAL(y, full({4}, 20));

  CHECK_ERROR(runtime().capture([&] {
    follow(side_stream, main_stream);
    cudaMemsetAsync(y.raw_data(), 0, 4, side_stream);
  }),
              "ending a capture failed");
  check_gpu_is_usable();

  CHECK(cudaEventDestroy(event) == cudaSuccess);
  CHECK(cudaStreamDestroy(side_stream) == cudaSuccess);
}

TEST_CASE("each replay draws the random numbers that come next") {
  Generator on_gpu(7, device());
  Generator on_cpu(7);
  Tensor drawn;
  const auto graph = runtime().capture([&] { drawn = on_gpu.normal({3001}); });

  for (int replay = 0; replay < 3; ++replay) {
    graph->launch();
    CHECK_EQUAL(drawn, on_cpu.normal({3001}));
  }
}

TEST_CASE("a captured embedding step follows new ids, with any sort") {
  for (const int64_t count : {300, 9000, 33'000}) {
    const Tensor ids = zeros({count}, here(DType::int64));
    const Tensor grad = ones({count, 4}, here());
    const Tensor table = zeros({50, 4}, here());
    const Tensor expected = zeros({50, 4});

    const auto add_twice = [](const Tensor& to, const Tensor& at, const Tensor& values) {
      const RowSparse rows = sum_by_id({at, values, {}, detail::no_id}, 50);
      detail::backend(to).index.add_rows(to, sum_parts({rows, rows}, 50));
    };
    const auto graph = runtime().capture([&] { add_twice(table, ids, grad); });

    for (const int64_t limit : {50, 3}) {
      const Tensor next = randint(0, limit, {count});
      ids.copy_(next);
      graph->launch();
      add_twice(expected, next, ones({count, 4}));
    }
    CHECK_EQUAL(table, expected);
  }
}

TEST_SUITE_END();
