// What a steady step of the main job costs with its default flags, as the simulator counts it.

#include "programs.h"

using namespace tandem::test;

namespace {

/// The first step is eager, the second is captured, and the third is counted.
class SteadyStep {
 public:
  explicit SteadyStep(const std::string& flags) : run_("count_main_job --device cuda --steps 3 " + flags) {
    INFO(flags);
    CHECK(run_.integers("graph_launches") == std::vector<int64_t>(run_["ranks"], 1));
    CHECK(most("allocations") == 0);
    CHECK(most("waits") == 0);
  }

  int64_t most(const std::string& count) const { return std::ranges::max(run_.integers(count)); }

 private:
  Reported run_;
};

}  // namespace

TEST_SUITE("gpu-counts") {
  TEST_CASE("on one GPU a step moves 40 MB at most, in 20 kernels") {
    const SteadyStep step("--ranks 1");

    CHECK(step.most("kernel_bytes") <= 40'000'000);
    CHECK(step.most("kernels") <= 20);
  }

  TEST_CASE("on eight GPUs a rank moves 12 MB at most, and sends 1.5") {
    const SteadyStep step("--ranks 8");

    CHECK(step.most("kernel_bytes") <= 12'000'000);
    CHECK(step.most("bytes_sent") <= 1'500'000);
  }

  TEST_CASE(
      "on two GPUs a rank sends 0.8 MB at most, and its work hardly grows if the batch does with the GPUs") {
    const SteadyStep on_two("--ranks 2");
    const SteadyStep on_eight("--ranks 8 --batch 4096 --classifier-batch 1024");

    CHECK(on_two.most("bytes_sent") <= 800'000);
    CHECK(3 * on_eight.most("kernel_bytes") < 4 * on_two.most("kernel_bytes"));
  }
}
