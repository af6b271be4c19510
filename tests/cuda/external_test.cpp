// Memory and streams of another library, for which plain CUDA stands in.

#include <dlpack/dlpack.h>

#include <tandem/cuda.h>

#include "gpu.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Bytes from cudaMalloc. The simulator ends a program that uses them after their deleter.
Tensor allocated(int64_t count, int& freed) {
  void* data = nullptr;
  cuda::stream(device());
  cuda::check(cudaMalloc(&data, count), "allocating");

  const auto deleter = [&freed](void* memory) {
    CHECK(cudaStreamQuery(cuda::stream(device())) == cudaSuccess);
    CHECK(cudaFree(memory) == cudaSuccess);
    ++freed;
  };
  return from_blob(data, {count}, {.dtype = DType::uint8, .device = device(), .deleter = deleter});
}

struct OtherStream {
  OtherStream() {
    cuda::check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  }
  ~OtherStream() { cudaStreamDestroy(stream); }

  cudaStream_t stream = nullptr;
};

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("borrowed memory goes back after the work that is queued on it") {
  int freed = 0;
  const Tensor total = sum(allocated(100, freed).fill_(2));

  CHECK(freed == 1);
  CHECK(total.item() == 200);
}

TEST_CASE("a graph keeps borrowed memory, whenever its tensor is dropped") {
  int freed = 0;
  Tensor dropped_within = allocated(10, freed).fill_(1);
  Tensor dropped_later = allocated(10, freed).fill_(2);
  const Tensor memory = full({10}, 3, here(DType::uint8));
  Tensor total;

  auto graph = runtime().capture([&] {
    const Tensor made_within =
        from_blob(memory.data<uint8_t>(), {10}, {.device = device(), .deleter = [&](void*) { ++freed; }});
    total = sum(std::exchange(dropped_within, {}) + dropped_later + made_within);
  });
  dropped_later = {};

  graph->launch();
  CHECK(freed == 0);

  graph.reset();
  CHECK(freed == 3);
  CHECK(total.item() == 60);
}

TEST_CASE("a failed capture keeps no borrowed memory") {
  int freed = 0;
  Tensor x = allocated(10, freed);

  CHECK_ERROR(runtime().capture([&] { sum(std::exchange(x, {})).item(); }), "during capture");
  CHECK(freed == 1);
}

TEST_CASE("memory must be on the device that is claimed for it") {
  const Tensor on_gpu = zeros({4}, here());
  float on_host[4] = {};

  CHECK_ERROR(from_blob(on_gpu.raw_data(), {4}), "the memory is on cuda:0, but the device is given as cpu");
  CHECK_ERROR(from_blob(on_host, {4}, {.device = device()}), "the memory is on cpu");
}

TEST_CASE("an imported tensor is read after the other stream has written it") {
  const OtherStream other;

  for (cudaStream_t stream : {other.stream, cudaStream_t{}}) {
    const Tensor memory = zeros({8}, here(DType::uint8));
    synchronize(device());

    REQUIRE(cudaMemsetAsync(memory.raw_data(), 5, 8, stream) == cudaSuccess);
    CHECK(sum(from_dlpack(to_dlpack(memory), stream)).item() == 40);
  }
}

TEST_CASE("an exported tensor is read after it was written, and before its memory is used again") {
  const OtherStream other;

  for (cudaStream_t stream : {other.stream, cudaStream_t{}}) {
    const Tensor copy = empty({8}, here());
    DLManagedTensor* managed = to_dlpack(full({8}, 7, here()), stream);

    REQUIRE(cudaMemcpyAsync(copy.raw_data(), managed->dl_tensor.data, 32, cudaMemcpyDeviceToDevice, stream) ==
            cudaSuccess);
    managed->deleter(managed);

    CHECK_EQUAL(full({8}, 9, here()), full({8}, 9));
    CHECK_EQUAL(copy, full({8}, 7));
  }
}

TEST_CASE("the legacy stream's handle means the default stream, and a per-thread stream is refused") {
  const Tensor x = ones({2}, here());
  CHECK_ERROR(to_dlpack(x, cudaStreamPerThread),
              "to_dlpack: cudaStreamPerThread is another stream on each thread");

  DLManagedTensor* managed = to_dlpack(x, cudaStreamLegacy);
  const auto graph = runtime().capture([&] {
    managed->deleter(managed);
    x.fill_(3);
  });
  graph->launch();
  CHECK(sum(x).item() == 6);
}

TEST_CASE("another stream cannot join a capture through DLPack, and an export may end during one") {
  const OtherStream other;
  const Tensor x = zeros({8}, here());
  CHECK_ERROR(runtime().capture([&] { to_dlpack(x, other.stream); }),
              "cannot share a tensor with another stream");

  DLManagedTensor* managed = to_dlpack(x, other.stream);
  runtime()
      .capture([&] {
        managed->deleter(managed);
        x.fill_(1);
      })
      ->launch();
  CHECK_EQUAL(x, ones({8}));
}

TEST_SUITE_END();
