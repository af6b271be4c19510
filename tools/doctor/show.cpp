#include "show.h"

#include <cmath>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/fail.h>

namespace tandem::tools {
namespace {

using namespace detail;
using Json = nlohmann::ordered_json;

const char* name_of(Severity severity) {
  return severity == Severity::note ? "note" : severity == Severity::warning ? "warning" : "problem";
}

std::string gpu_text(const VisibleGpu& gpu) {
  std::string lines = text(gpu.device, "  ", gpu.info.name, ", ", bytes_text(gpu.info.memory_bytes), ", sm_",
                           gpu.info.architecture, ", at ", gpu.info.bus_id);
  if (gpu.pcie_lanes) lines += text(", PCIe x", *gpu.pcie_lanes);

  std::map<std::string, std::string> peers_by_link;
  for (size_t peer = 0; peer < gpu.links.size(); ++peer) {
    std::string& peers = peers_by_link[gpu.links[peer]];
    peers += text(peers.empty() ? "" : ", ", peer);
  }
  peers_by_link.erase("");

  for (const auto& [link, peers] : peers_by_link) {
    lines += text("\n        to ", peers, ": ", link);
  }
  return lines + "\n";
}

std::string all_reduce_text(const ProbeOutcome& ranks) {
  const std::string way = ranks.has("shared_memory") ? "shared memory" : ranks.results.at("transport");
  const std::string start = text("All-reduce through ", way, ": the sums are right");
  if (!ranks.has("bandwidth")) return start + ".\n";

  return text(start, ". One number takes ", std::lround(ranks.number("latency") * 1e6), " µs, and ",
              bytes_text(ranks.number("bytes")), " moves at ",
              std::round(ranks.number("bandwidth") / 1e8) / 10, " GB/s over each link.\n");
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json gpu_json(const VisibleGpu& gpu, const ProbeOutcome& kernels) {
  return {{"device", to_string(gpu.device)},
          {"name", gpu.info.name},
          {"memory_bytes", gpu.info.memory_bytes},
          {"architecture", gpu.info.architecture},
          {"bus_id", gpu.info.bus_id},
          {"pcie_lanes", or_null(gpu.pcie_lanes)},
          {"links", gpu.links},
          {"kernels_agree", kernels.failure.empty()}};
}

Json all_reduce_json(const ProbeOutcome& ranks) {
  if (!ranks.has("transport")) return {};

  Json all_reduce = {{"transport", ranks.results.at("transport")},
                     {"shared_memory", ranks.has("shared_memory")},
                     {"bytes", std::llround(ranks.number("bytes"))}};
  if (ranks.has("bandwidth")) {
    all_reduce["latency_seconds"] = ranks.number("latency");
    all_reduce["bus_bytes_per_second"] = ranks.number("bandwidth");
  }
  return all_reduce;
}

}  // namespace

std::string machine_text(const Machine& machine) {
  std::string libraries;
  for (const auto& [name, version] : machine.libraries) {
    libraries += text(libraries.empty() ? "" : ", ", name, " ", version);
  }

  std::string lines = text(libraries, "\nCPU: ", machine.processor, ", ", machine.cores, " cores\n");
  if (machine.cuda.driver > 0) {
    lines += text("Driver: ", machine.driver.value_or("of an unknown version"), ", for CUDA up to ",
                  cuda_version_text(machine.cuda.driver), "\n");
  }
  if (machine.visible_devices) lines += text("CUDA_VISIBLE_DEVICES=", *machine.visible_devices, "\n");

  lines += machine.gpus.empty() ? text("\nNo GPU: ", machine.why_no_gpu, ".\n") : "\n";
  for (const VisibleGpu& gpu : machine.gpus) {
    lines += gpu_text(gpu);
  }
  return lines + "\n";
}

std::string kernels_text(Device gpu, const ProbeOutcome& outcome) {
  return text("Kernels on ", gpu, outcome.failure.empty() ? " agree with the CPU.\n" : " FAILED.\n");
}

std::string ranks_text(const Trials& trials) {
  const size_t gpus = trials.sound_gpus.size();
  const std::string where = gpus == 0 ? "the CPU" : text(gpus, gpus == 1 ? " GPU" : " GPUs");
  const ProbeOutcome& ranks = trials.ranks;

  const std::string lines = ranks.has("transport") ? all_reduce_text(ranks) : "";
  if (!ranks.failure.empty()) return text(lines, "Training on ", where, " FAILED.\n\n");
  return text(lines, "Training on ", where, " works.\n\n", ranks.results.at("summary_text"), "\n\n");
}

std::string findings_text(const std::vector<Finding>& findings) {
  std::string lines;
  for (const Finding& finding : findings) {
    lines += text(name_of(finding.severity), ": ", finding.what, "\n  What to do: ", finding.advice, "\n");
  }
  return findings.empty() ? "Nothing is amiss.\n" : lines;
}

std::string json_text(const Machine& machine, const Trials& trials, const std::vector<Finding>& findings) {
  const ProbeOutcome& ranks = trials.ranks;

  Json all = {
      {"processor", machine.processor},
      {"cores", machine.cores},
      {"driver", or_null(machine.driver)},
      {"driver_cuda", machine.cuda.driver > 0 ? Json(cuda_version_text(machine.cuda.driver)) : Json()},
      {"libraries", Json::object()},
      {"cuda_visible_devices", or_null(machine.visible_devices)},
      {"hidden_gpus", machine.hidden_gpus},
      {"gpus", Json::array()},
      {"all_reduce", all_reduce_json(ranks)},
      {"training", ranks.failure.empty() ? Json::parse(ranks.results.at("summary_json")) : Json()},
      {"findings", Json::array()}};

  for (const auto& [name, version] : machine.libraries) {
    all["libraries"][name] = version;
  }
  for (size_t index = 0; index < machine.gpus.size(); ++index) {
    all["gpus"].push_back(gpu_json(machine.gpus[index], trials.kernels[index]));
  }
  for (const Finding& finding : findings) {
    all["findings"].push_back({{"id", finding.id},
                               {"severity", name_of(finding.severity)},
                               {"what", finding.what},
                               {"advice", finding.advice}});
  }

  // A variable or a library's message may hold any bytes.
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tandem::tools
