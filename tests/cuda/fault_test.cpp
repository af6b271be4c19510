#include <thread>

#include <cuda_runtime_api.h>

#include <tandem/core/internal/kernels/embedding.h>

#include "gpu.h"
#include "support/row_sums.h"

using namespace tandem;
using namespace tandem::test;

namespace {

/// Lets the queued work finish behind the runtime's back, so that nothing is thrown yet.
void drain() {
  REQUIRE(cudaStreamSynchronize(static_cast<cudaStream_t>(runtime().native_stream())) == cudaSuccess);
}

Tensor ids_of(std::initializer_list<int64_t> ids) {
  return tensor<int64_t>(ids, device());
}

}  // namespace

TEST_SUITE_BEGIN("runtime");

TEST_CASE("a bad id is thrown once, with its value, and reads as zeros") {
  const Tensor rows = embedding(ids_of({1, 5'000'000'000, 2}), ones({10, 2}, here()));
  drain();

  CHECK_ERROR(runtime().throw_if_failed(), detail::bad_id_message(5'000'000'000, 10));
  CHECK_NOTHROW(synchronize(device()));
  CHECK_EQUAL(rows, tensor({1, 1, 0, 0, 1, 1}).reshape({3, 2}));
}

TEST_CASE("of several faults the first is thrown, and a later one is reported anew") {
  const Tensor table = ones({10, 2}, here());
  const Tensor logits = zeros({1, 3}, here());
  const Tensor bad = ids_of({-4});
  const Tensor out = empty({1, 2}, here());

  gpu().index.select_rows({out, table, bad});
  gpu().index.select_rows({out, table, bad - 1});
  CHECK_ERROR(synchronize(device()), detail::bad_id_message(-4, 10));

  CHECK_ERROR(cross_entropy(logits, bad).item(), detail::bad_label_message(-4, 3));
}

TEST_CASE("replays change no weight from a bad id on, until it is thrown") {
  nn::Embedding words(10, 4, {.sparse = true});
  words.to(device());
  words.weight.detach().fill_(0);
  optim::SGD sgd(words.parameters(), {.lr = 1, .lazy = true});

  const Tensor ids = ids_of({1, 2});
  const auto step = [&] {
    sgd.zero_grad();
    sum(words(ids)).backward();
    sgd.step();
  };
  step();
  const auto graph = runtime().capture(step);

  for (const int64_t id : {10, 3}) {
    ids[1].fill_(id);
    graph->launch();
  }
  CHECK_ERROR(synchronize(device()), detail::bad_id_message(10, 10));
  CHECK(sum(words.weight).item() == -8);

  graph->launch();
  CHECK(sum(words.weight).item() == -16);
}

TEST_CASE("a fault from before a capture is thrown after it") {
  embedding(ids_of({11}), ones({10, 2}, here()));
  drain();

  CHECK_NOTHROW(runtime().capture([] { runtime().throw_if_failed(); }));
  CHECK_ERROR(runtime().throw_if_failed(), detail::bad_id_message(11, 10));
}

TEST_CASE("a table with more rows than the sort's keys can tell apart is refused") {
  const auto backward = [](int64_t rows) {
    return sum_by_id({ids_of({rows - 1, 0, rows - 1}), ones({3, 1}, here()), {}, detail::no_id}, rows);
  };
  constexpr int64_t most = (int64_t{1} << 32) - 1;

  CHECK_EQUAL(backward(most).ids, tensor<int64_t>({0, most - 1, RowSparse::unused}));
  CHECK_ERROR(backward(most + 1), "4294967296 rows");
}

TEST_SUITE_END();

// In a process of its own, since nothing works afterwards.
TEST_CASE("a watchdog's failure is thrown from then on" * doctest::test_suite("watchdog")) {
  std::thread([] { runtime().mark_failed("rank 1 is gone"); }).join();
  runtime().mark_failed("what followed from it");

  CHECK_ERROR(runtime().throw_if_failed(), "rank 1 is gone");
  CHECK_ERROR(synchronize(device()), "rank 1 is gone");
}

TEST_CASE("a GPU for which the build has no code is named" * doctest::test_suite("old_gpu")) {
  CHECK_ERROR(ones({1}, {.device = Device::cuda()}), "is sm_70, for which this build has no code");
}
