#include "throughput.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace tandem::examples {
namespace {

/// In TFLOP/s, under the name that the driver gives.
struct Card {
  std::string_view name;
  double float32, tf32, bfloat16;
};

constexpr Card known_cards[] = {
    {"NVIDIA A100-PCIE-40GB", 19.5, 156, 312},
    {"NVIDIA A100 80GB PCIe", 19.5, 156, 312},
    {"NVIDIA A100-SXM4-40GB", 19.5, 156, 312},
    {"NVIDIA A100-SXM4-80GB", 19.5, 156, 312},
    {"NVIDIA H100 PCIe", 51, 378, 756},
    {"NVIDIA H100 NVL", 60, 418, 835},
    {"NVIDIA H100 80GB HBM3", 67, 495, 989},
    {"NVIDIA H200", 67, 495, 989},
    {"NVIDIA H200 NVL", 60, 418, 835},
    {"NVIDIA B200", 75, 1125, 2250},
    {"NVIDIA L40S", 91.6, 183, 362},
    {"NVIDIA GeForce RTX 3090", 35.6, 35.6, 71},
    {"NVIDIA GeForce RTX 4090", 82.6, 82.6, 165},
};

}  // namespace

double flops_per_token(const GptOptions& model) {
  const double width = model.width;
  const double weights = (12 * width * model.layers + model.vocabulary) * width;
  return 6 * (weights + width * model.layers * model.context);
}

double peak_flops(const std::string& card, Precision precision) {
  const Card* found = std::ranges::find(known_cards, card, &Card::name);
  if (found == std::end(known_cards)) return 0;

  if (precision == Precision::bfloat16) return 1e12 * found->bfloat16;
  return 1e12 * (precision == Precision::tf32 ? found->tf32 : found->float32);
}

std::string card_of(const dist::Group& world) {
  if (world.device().is_cpu()) return "";

  const bool is_shared = !dist::has_launcher() && world.size() > cuda_device_count();
  return (is_shared ? "a part of " : "") + device_name(world.device());
}

Throughput Throughput::of(const dist::Group& world, const std::string& card, const GptOptions& model,
                          int64_t batch) {
  const Tensor peaks = world.all_gather(full({1}, peak_flops(card, precision())));
  if (card.empty() || card.ends_with("(simulated)")) return {};

  return {.tokens_per_step = static_cast<double>(batch * model.context),
          .peak_tokens_per_second = amin(peaks).item() > 0 ? sum(peaks).item() / flops_per_token(model) : 0};
}

std::string Throughput::text(double steps_per_second) const {
  if (tokens_per_step == 0) return "";

  const double rate = tokens_per_step * steps_per_second;
  char share[32] = "";
  if (peak_tokens_per_second > 0)
    std::snprintf(share, sizeof share, "  %.1f%% MFU", 100 * rate / peak_tokens_per_second);

  return std::to_string(std::llround(rate)) + " tokens/s" + share;
}

void Throughput::add_to(Report& report, double steps_per_second) const {
  const double rate = tokens_per_step * steps_per_second;

  if (tokens_per_step > 0) report.set("tokens_per_second", rate);
  if (peak_tokens_per_second > 0) report.set("mfu", rate / peak_tokens_per_second);
}

}  // namespace tandem::examples
