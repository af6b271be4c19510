#include <atomic>

#include <doctest/doctest.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../counters.h"
#include "buffer.h"
#include "child.h"

namespace {

using Floats = std::vector<float>;
using ::ok;

void ok(ncclResult_t result) {
  if (result != ncclSuccess)
    throw std::runtime_error(std::string(ncclGetErrorString(result)) + ": " + ncclGetLastError(nullptr));
}

ncclResult_t settle(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) {
    ok(ncclCommGetAsyncError(communicator, &state));
  }
  return state;
}

/// Memory that a test's processes share.
struct Board {
  ncclUniqueId id;
  std::atomic<int> stage;

  static Board& make() {
    return *static_cast<Board*>(
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  }

  void wait_for(int wanted) const {
    while (stage < wanted) {
      usleep(1000);
    }
  }

  ncclUniqueId share_id(int rank) {
    if (rank == 0) {
      ok(ncclGetUniqueId(&id));
      stage = 1;
    }
    wait_for(1);
    return id;
  }
};

struct Rank {
  int number;
  Board& board;
  ncclComm_t world = nullptr;
  cudaStream_t stream = new_stream();

  static cudaStream_t new_stream() {
    cudaStream_t made = nullptr;
    ok(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    return made;
  }

  ncclComm_t split(int color, int key) const {
    ncclComm_t child = nullptr;
    ok(ncclCommSplit(world, color, key, &child, nullptr));
    return child;
  }

  void sum(const Buffer<float>& values, std::size_t count, ncclComm_t communicator) const {
    ok(ncclAllReduce(values.data(), values.data(), count, ncclFloat, ncclSum, communicator, stream));
  }

  template <class T>
  std::vector<T> read(const Buffer<T>& values) const {
    ok(cudaStreamSynchronize(stream));
    return values.read();
  }
};

/// A body for `size` processes, each with a GPU and a communicator.
std::function<void(int)> on_ranks(int size, const std::function<void(Rank&)>& body) {
  return [size, body, &board = Board::make()](int number) {
    ok(cudaSetDevice(number));
    Rank rank{number, board};
    ok(ncclCommInitRank(&rank.world, size, board.share_id(number), number));
    body(rank);
  };
}

void check_ranks(int size, const std::function<void(Rank&)>& body) {
  check_succeeds(size, on_ranks(size, body));
}

}  // namespace

TEST_CASE("all-reduce handles each operation and more data than a channel holds") {
  check_ranks(3, [](Rank& rank) {
    constexpr std::size_t count = 1'500'000;
    const Buffer<float> floats(Floats(count, rank.number + 1));
    rank.sum(floats, count, rank.world);
    expect(rank.read(floats) == Floats(count, 6));
    expect(gpusim::read_counters().find("\"collective_bytes_sent\": 8000000,") != std::string::npos);
    expect(gpusim::read_counters().find("\"rank\": " + std::to_string(rank.number)) != std::string::npos);

    const Buffer<std::int64_t> integers(std::vector<std::int64_t>{-rank.number, -rank.number});
    ok(ncclAllReduce(integers.data(), integers.data(), 1, ncclInt64, ncclMin, rank.world, rank.stream));
    ok(ncclAllReduce(integers.data() + 1, integers.data() + 1, 1, ncclInt64, ncclMax, rank.world,
                     rank.stream));
    expect(rank.read(integers) == std::vector<std::int64_t>{-2, 0});

    const Buffer<std::uint16_t> ones(std::vector<std::uint16_t>{0x3F80});
    ok(ncclAllReduce(ones.data(), ones.data(), 1, ncclBfloat16, ncclSum, rank.world, rank.stream));
    expect(rank.read(ones)[0] == 0x4040);
    ok(ncclCommDestroy(rank.world));
  });
}

TEST_CASE("all-gather, reduce-scatter, broadcast and a grouped ring deliver each part") {
  check_ranks(3, [](Rank& rank) {
    const float own = rank.number;
    const Buffer<float> input(Floats{own, own + 10, own + 20});
    const Buffer<float> output(Floats(3, 0));

    ok(ncclAllGather(input.data(), output.data(), 1, ncclFloat, rank.world, rank.stream));
    expect(rank.read(output) == Floats{0, 1, 2});
    ok(ncclReduceScatter(input.data(), output.data(), 1, ncclFloat, ncclSum, rank.world, rank.stream));
    expect(rank.read(output)[0] == 3 + 30 * own);
    ok(ncclBroadcast(input.data(), output.data(), 3, ncclFloat, 1, rank.world, rank.stream));
    expect(rank.read(output) == Floats{1, 11, 21});

    ok(ncclGroupStart());
    ok(ncclSend(input.data(), 1, ncclFloat, (rank.number + 1) % 3, rank.world, rank.stream));
    ok(ncclRecv(output.data(), 1, ncclFloat, (rank.number + 2) % 3, rank.world, rank.stream));
    ok(ncclGroupEnd());
    expect(static_cast<int>(rank.read(output)[0]) == (rank.number + 2) % 3);
  });
}

TEST_CASE("a group of sends and receives is one collective, and a rank's bytes to itself are not sent") {
  check_ranks(2, [](Rank& rank) {
    const Buffer<float> input(Floats(3, rank.number));
    const Buffer<float> output(6);

    ok(ncclGroupStart());
    for (int peer = 0; peer < 2; ++peer) {
      ok(ncclSend(input.data(), 3, ncclFloat, peer, rank.world, rank.stream));
      ok(ncclRecv(output.data() + 3 * peer, 3, ncclFloat, peer, rank.world, rank.stream));
    }
    ok(ncclGroupEnd());

    expect(rank.read(output) == Floats{0, 0, 0, 1, 1, 1});
    expect(gpusim::read_counters().find("\"collectives\": 1,") != std::string::npos);
    expect(gpusim::read_counters().find("\"collective_bytes_sent\": 12,") != std::string::npos);
  });
}

TEST_CASE("a split orders ranks by key and leaves out those with no colour") {
  check_ranks(3, [](Rank& rank) {
    ncclComm_t pair = rank.split(rank.number == 1 ? NCCL_SPLIT_NOCOLOR : 5, -rank.number);
    if (rank.number == 1) return expect(pair == nullptr);

    const Buffer<float> values(Floats(1, rank.number));
    ok(ncclBroadcast(values.data(), values.data(), 1, ncclFloat, 0, pair, rank.stream));
    expect(rank.read(values)[0] == 2);
  });
}

TEST_CASE("a captured all-reduce runs at each replay") {
  check_ranks(2, [](Rank& rank) {
    const Buffer<float> values(Floats{1});
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ok(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
    rank.sum(values, 1, rank.world);
    ok(cudaStreamEndCapture(rank.stream, &graph));
    ok(cudaGraphInstantiate(&executable, graph));

    for (int replay = 0; replay < 3; ++replay) {
      ok(cudaGraphLaunch(executable, rank.stream));
    }
    expect(rank.read(values)[0] == 8);

    ok(cudaGraphDestroy(graph));
    ok(cudaGraphExecDestroy(executable));
    ok(ncclCommDestroy(rank.world));
  });
}

TEST_CASE("a collective runs for a peer's sake while the host waits elsewhere") {
  check_ranks(2, [](Rank& rank) {
    const Buffer<float> values(Floats{1});
    rank.sum(values, 1, rank.world);
    if (rank.number == 0) rank.board.wait_for(2);

    expect(rank.read(values)[0] == 2);
    rank.board.stage = 2;
  });
}

TEST_CASE("a dead peer leaves the stream not ready until the communicator is aborted") {
  check_ranks(2, [](Rank& rank) {
    if (rank.number == 1) return;

    const Buffer<float> values(1);
    rank.sum(values, 1, rank.world);
    for (int attempt = 0; attempt < 20; ++attempt) {
      expect(cudaStreamQuery(rank.stream) == cudaErrorNotReady);
    }

    ok(ncclCommAbort(rank.world));
    ok(cudaStreamSynchronize(rank.stream));
  });
}

TEST_CASE("a communicator that does not block enqueues nothing until it is polled") {
  check_succeeds(2, [&board = Board::make()](int number) {
    ok(cudaSetDevice(number));
    Rank rank{number, board};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    expect(ncclCommInitRankConfig(&rank.world, 2, board.share_id(number), number, &config) == ncclInProgress);
    ok(settle(rank.world));

    const Buffer<float> values(Floats{1});
    expect(ncclAllReduce(values.data(), values.data(), 1, ncclFloat, ncclSum, rank.world, rank.stream) ==
           ncclInProgress);
    expect(rank.read(values)[0] == 1);
    ok(settle(rank.world));
    expect(rank.read(values)[0] == 2);
  });
}

TEST_CASE("two ranks share a GPU only if they claim different hosts") {
  for (const bool different_hosts : {false, true}) {
    check_succeeds(2, [=, &board = Board::make()](int number) {
      if (different_hosts) setenv("NCCL_HOSTID", number == 0 ? "first" : "second", 1);

      ncclComm_t world = nullptr;
      const ncclResult_t result = ncclCommInitRank(&world, 2, board.share_id(number), number);
      expect(result == (different_hosts ? ncclSuccess : ncclInvalidUsage));
    });
  }
}

TEST_CASE("mismatched calls are caught") {
  const auto body = [](Rank& rank) { rank.sum(Buffer<float>(8), 4 + rank.number, rank.world); };
  check_is_caught(2, on_ranks(2, body),
                  {"mismatched calls", "ncclAllReduce(count 4", "ncclAllReduce(count 5"});
}

TEST_CASE("the first send between two ranks is caught inside a capture") {
  const auto body = [](Rank& rank) {
    const Buffer<float> values(1);
    ok(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
    ok(ncclSend(values.data(), 1, ncclFloat, 1 - rank.number, rank.world, rank.stream));
  };
  check_is_caught(2, on_ranks(2, body), {"ncclSend", "would connect two ranks inside a capture"});
}

TEST_CASE("a buffer that is too short is caught") {
  const auto body = [](Rank& rank) { rank.sum(Buffer<float>(8), 9, rank.world); };
  check_is_caught(2, on_ranks(2, body), {"ncclAllReduce", "out of bounds"});
}

TEST_CASE("an inconsistent order across communicators is caught") {
  const auto body = [](Rank& rank) {
    ncclComm_t other = rank.split(0, 0);
    const Buffer<float> values(1);
    rank.sum(values, 1, rank.number == 0 ? rank.world : other);
    rank.sum(values, 1, rank.number == 0 ? other : rank.world);
  };
  check_is_caught(2, on_ranks(2, body), {"inconsistent order across communicators"});
}

TEST_CASE("communicators on unordered streams are caught, unless the order is implicit") {
  const auto body = [](Rank& rank) {
    ncclComm_t other = rank.split(0, 0);
    const Buffer<float> values(1);
    rank.sum(values, 1, rank.world);
    rank.stream = Rank::new_stream();
    rank.sum(values, 1, other);
  };
  check_is_caught(2, on_ranks(2, body), {"nothing orders ncclAllReduce"});

  check_ranks(2, [&](Rank& rank) {
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", 1);
    body(rank);
  });
}
