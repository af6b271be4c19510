#include "ranks.h"

#include <cstdlib>
#include <iostream>

#include <tandem/core/internal/environment.h>

#include "process.h"

namespace tandem::test {
namespace {

/// In a rank, the call to run: its number within the case, and the case's name.
constexpr const char* call_variable = "TANDEM_TEST_CALL";

std::string wanted_call() {
  return detail::environment_variable(call_variable);
}

struct Progress {
  std::string case_name;
  int calls = 0;
  int failed_checks = 0;
} progress;

class Listener : public doctest::IReporter {
 public:
  /// A rank says nothing of the checks that come before its body.
  explicit Listener(const doctest::ContextOptions&) {
    if (!wanted_call().empty()) std::cout.setstate(std::ios::failbit);
  }

  void test_case_start(const doctest::TestCaseData& data) override { progress = {.case_name = data.m_name}; }
  void log_assert(const doctest::AssertData& data) override { count(data.m_failed, data.m_at); }
  void log_message(const doctest::MessageData& data) override { count(true, data.m_severity); }

  void test_run_end(const doctest::TestRunStats&) override {
    if (!wanted_call().empty())
      std::exit(dist::report_failure(Error("the case ended before " + wanted_call())));
  }

  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_end(const doctest::CurrentTestCaseStats&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}

 private:
  static void count(bool failed, doctest::assertType::Enum severity) {
    if (failed && !(severity & doctest::assertType::is_warn)) ++progress.failed_checks;
  }
};

[[noreturn]] void be_a_rank(int ranks, const RankBody& body, dist::InitOptions options) {
  options.ranks = ranks;
  options.device = device().is_cuda() ? dist::DeviceKind::cuda : dist::DeviceKind::cpu;

  std::cout.clear();
  std::cout << std::unitbuf;
  progress.failed_checks = 0;

  try {
    const dist::Group world = dist::init(options);
    set_device(world.device());

    body(world);
    if (progress.failed_checks > 0) throw Error("a check failed");
  } catch (const std::exception& error) {
    std::exit(dist::report_failure(error));
  } catch (...) {
    std::exit(dist::report_failure(Error("a requirement failed")));
  }
  std::exit(0);
}

/// This program, on the same device and subcases, for the present case alone.
std::vector<std::string> arguments_for_present_case() {
  const detail::Command own = detail::own_command();
  std::vector<std::string> arguments = {own.program};

  for (const std::string& argument : own.arguments) {
    for (const char* kept : {"--device=", "--subcase", "-sc"}) {
      if (argument.starts_with(kept)) arguments.push_back(argument);
    }
  }

  // A filter gives commas and backslashes a meaning.
  std::string filter = progress.case_name;
  std::replace_if(
      filter.begin(), filter.end(), [](char c) { return c == ',' || c == '\\'; }, '?');
  arguments.push_back("--test-case=" + filter);
  return arguments;
}

}  // namespace

REGISTER_LISTENER("ranks", 0, Listener);

Outcome outcome_on_ranks(int ranks, const RankBody& body, const dist::InitOptions& options) {
  const std::string call = "call " + std::to_string(++progress.calls) + " of " + progress.case_name;

  if (wanted_call() == call) be_a_rank(ranks, body, options);
  if (!wanted_call().empty()) return {};

  const ScratchFolder folder;
  return Process(arguments_for_present_case(), {call_variable + ("=" + call), "TMPDIR=" + folder.path()})
      .wait();
}

void on_ranks(int ranks, const RankBody& body, const dist::InitOptions& options) {
  const Outcome outcome = outcome_on_ranks(ranks, body, options);
  CHECK_MESSAGE(outcome.status == 0, "on ", ranks, " ranks:\n", outcome.output);
}

}  // namespace tandem::test
