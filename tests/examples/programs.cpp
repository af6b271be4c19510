#include "programs.h"

#include <nlohmann/json.hpp>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tandem::test {

Run::Run(const std::string& command) {
  const ScratchFolder folder;
  const std::string line =
      "PATH='" TANDEM_PROGRAMS "':$PATH; " + command + " </dev/null >" + folder.path("output") + " 2>&1";

  const char* arguments[] = {"/bin/sh", "-c", line.c_str(), nullptr};
  pid_t shell = 0;
  REQUIRE(posix_spawn(&shell, arguments[0], nullptr, nullptr, const_cast<char**>(arguments), environ) == 0);

  int result = 0;
  rusage usage = {};
  REQUIRE(wait4(shell, &result, 0, &usage) == shell);

  peak_bytes = usage.ru_maxrss * 1024;
  if (WIFEXITED(result)) status = WEXITSTATUS(result);
  output = read_file(folder.path("output"));
}

Reported::Reported(const std::string& command, const ScratchFolder& folder)
    : Run(command + " --report " + folder.path("report.json")), json_(read_file(folder.path("report.json"))) {
  REQUIRE_MESSAGE(status == 0, command, "\n", output);
}

double Reported::operator[](const std::string& name) const {
  return nlohmann::json::parse(json_).at(name);
}

std::string Reported::text(const std::string& name) const {
  return nlohmann::json::parse(json_).at(name);
}

std::vector<int64_t> Reported::integers(const std::string& name) const {
  return nlohmann::json::parse(json_).at(name);
}

std::vector<double> Reported::numbers(const std::string& name) const {
  return nlohmann::json::parse(json_).at(name);
}

void check_refused(const std::string& command, int status, const std::string& message) {
  const Run run(command);
  INFO(command, "\n", run.output);

  CHECK(run.status == status);
  CHECK(contains(run.output, message));
  CHECK(run.output.find(message) == run.output.rfind(message));
}

void check_same_weights(const std::string& path, const std::string& expected_path, double tolerance) {
  const StateDict actual = load(path);
  const StateDict expected = load(expected_path);
  CHECK(actual.tensors.size() == expected.tensors.size());

  for (const auto& entry : expected.tensors) {
    INFO(entry.first);
    CHECK_CLOSE(actual.at(entry.first), entry.second, tolerance);
  }
}

std::string three_topics(int lines) {
  const std::vector<std::vector<std::string>> topics = {{"pets", "cat", "Dog", "purrs", "barks", "fur"},
                                                        {"еда", "хлеб", "СЫР", "суп", "чай", "соль"},
                                                        {"날씨", "비", "눈", "바람", "구름", "해"}};
  const std::vector<int64_t> draws = Generator(1).integers({lines, 8}, 1, 6).to_vector<int64_t>();

  std::string text;
  for (int line = 0; line < lines; ++line) {
    const std::vector<std::string>& topic = topics[line % 3];

    text += topic[0] + "\tthe";
    for (int word = 0; word < 3 + line % 5; ++word) {
      text += " " + topic[draws[line * 8 + word]];
    }
    text += ".\n";
  }
  return text;
}

}  // namespace tandem::test
