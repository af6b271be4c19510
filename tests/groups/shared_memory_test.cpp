// The other files' cases run both with and without shared memory. These choose for themselves.
#include <csignal>
#include <fstream>

#include <sys/mman.h>
#include <sys/resource.h>

#include <tandem/distributed/comm/host/rings.h>

#include "groups.h"

using namespace tandem;
using namespace tandem::test;
using detail::Segment;
using dist::Group;

namespace {

constexpr const char* sharing_switch = "TANDEM_SHARED_MEMORY";

/// The lines of this process's memory map that are about shared files.
std::string shared_mappings() {
  std::ifstream map("/proc/self/maps");

  std::string shared;
  for (std::string line; std::getline(map, line);) {
    if (contains(line, " rw-s ")) shared += line + "\n";
  }
  return shared;
}

void check_host_sum(const Group& world, int64_t count) {
  const Tensor values = pattern(world.rank(), count);
  world.all_reduce(values);
  CHECK_EQUAL(values, reduced_pattern(world.size(), count));
}

void check_fallback(const Group& world) {
  CHECK_FALSE(world.impl().shares_memory());
  CHECK_FALSE(contains(shared_mappings(), "tandem"));
  check_host_sum(world, 50000);
}

}  // namespace

TEST_CASE("ranks share memory that has no name and no descriptor, so that no end can leave it behind") {
  const Variable by_default(sharing_switch, "");

  const auto body = [](const Group& world) {
    CHECK(world.impl().shares_memory());
    CHECK(count_of(shared_mappings(), "tandem") == 1);
    CHECK(contains(shared_mappings(), "/memfd:tandem-ranks (deleted)"));

    for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed_meanwhile;
      CHECK_FALSE(contains(std::filesystem::read_symlink(descriptor, closed_meanwhile), "tandem-ranks"));
    }
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("a rank's share of the memory is small on a machine of any size") {
  for (int ranks = 2; ranks <= 64; ++ranks) {
    CHECK(detail::Rings::bytes_for(ranks) / ranks < 1100 * 1024);
  }
}

TEST_CASE("an address opens only the segment that gave it, and only until it is withdrawn") {
  Segment first;
  const std::string address = first.create(100);
  first.data()[99] = std::byte{7};

  Segment second;
  second.open(address, 100);
  REQUIRE(second.data() != nullptr);
  CHECK(second.data()[99] == std::byte{7});

  // As in another container, the path now leads to another file.
  first.withdraw();
  Segment other;
  const std::string other_address = other.create(100);
  CHECK(other_address.starts_with(address.substr(0, address.find(' '))));

  Segment late;
  late.open(address, 100);
  CHECK(late.data() == nullptr);
}

TEST_CASE("all ranks fall back to Gloo if one of them switches shared memory off") {
  for (const bool is_off_on_first : {true, false}) {
    const bool is_first = detail::environment_variable("TANDEM_STARTED_RANK").empty();
    const Variable off(sharing_switch, is_first == is_off_on_first ? "0" : "1");
    on_ranks(2, check_fallback, with_deadline());
  }

  const Variable misspelt(sharing_switch, "off");
  check_single_cause(outcome_on_ranks(2, check_fallback, with_deadline()),
                     "TANDEM_SHARED_MEMORY is 'off', but must be 0 or 1");
}

TEST_CASE("ranks fall back to Gloo where shared memory is too small") {
  const Variable on(sharing_switch, "1");

  rlimit earlier = {};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &earlier) == 0);
  const rlimit small = {.rlim_cur = detail::Rings::bytes_for(3) - 1, .rlim_max = earlier.rlim_max};

  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  const Outcome outcome = outcome_on_ranks(3, check_fallback, with_deadline());
  REQUIRE(setrlimit(RLIMIT_FSIZE, &earlier) == 0);
  CHECK_MESSAGE(outcome.status == 0, outcome.output);
}

TEST_CASE("messages of odd sizes wrap around the rings, and long ones stream through") {
  const Variable on(sharing_switch, "1");

  const auto body = [](const Group& world) {
    const Tensor everyones = stack({pattern(0, 600001, DType::uint8), pattern(1, 600001, DType::uint8)});

    for (int64_t count = 1; count <= everyones.size(1); count += 1 + count / 3) {
      const Tensor expected = everyones.slice(1, 0, count).contiguous();
      const Tensor gathered = world.all_gather(expected[world.rank()]);
      CHECK(std::ranges::equal(gathered.to_vector<uint8_t>(), expected.to_vector<uint8_t>()));
    }
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("sums have the same bits through shared memory and through Gloo") {
  const auto body = [](const Group& world) {
    for (const int64_t count : {100, 100000}) {
      const auto part_of = [&](int rank) { return Generator(rank).normal({count}); };
      const Tensor values = part_of(world.rank());

      world.all_reduce(values);
      CHECK_EQUAL(values, part_of(0) + part_of(1) + part_of(2));
    }
  };

  for (const char* value : {"0", "1"}) {
    const Variable way(sharing_switch, value);
    on_ranks(3, body, with_deadline());
  }
}

TEST_CASE("what a rank sent before it finished still arrives") {
  const Variable on(sharing_switch, "1");

  const auto body = [](const Group& world) {
    const Tensor values = pattern(world.rank(), 50000);
    world.broadcast(values, 1);
    CHECK_EQUAL(values, pattern(1, 50000));

    if (world.rank() == 0) CHECK_ERROR(world.barrier(), "rank 1 has already finished its program");
  };
  on_ranks(2, body, with_deadline());
}

TEST_CASE("a rank that stops in the middle of a message is named at the deadline") {
  const Variable on(sharing_switch, "1");

  const auto body = [](const Group& world) {
    const Tensor values = zeros({1 << 20});

    // The copy into the ring runs into a page that may not be read.
    if (world.rank() == 1) {
      const auto middle = reinterpret_cast<uintptr_t>(values.raw_data()) + values.nbytes() / 2;
      std::signal(SIGSEGV, [](int) { raise(SIGSTOP); });
      mprotect(static_cast<char*>(values.raw_data()) + values.nbytes() / 2 - middle % getpagesize(), 1,
               PROT_NONE);
    }
    world.broadcast(values, 1);
  };
  check_single_cause(outcome_on_ranks(2, body, with_deadline(2)), "rank 1 did not take part within 2 s");
}
