#pragma once

#include <optional>
#include <string>

#include "models/gpt.h"
#include "plumbing/report.h"

namespace tandem::examples {

/// Of forward and backward, as llm.c counts them: causal attention is half of the full one, and what is
/// recomputed does not count.
double flops_per_token(const GptOptions& model);

/// A card's published FLOP/s for dense products with float32 sums, or 0 if its name is unknown.
double peak_flops(const std::string& card, Precision precision);

/// The name of this rank's GPU, or "" on the CPU. One that the ranks share is no known card.
std::string card_of(const dist::Group& world);

/// Turns steps a second into tokens a second, and into model FLOPs utilization (MFU): the share of the cards'
/// peak.
struct Throughput {
  double tokens_per_step = 0;         ///< 0 unless the ranks are on real GPUs, and then nothing is shown.
  double peak_tokens_per_second = 0;  ///< 0 if it is unknown.

  /// For steps of `batch` sequences. All ranks call it, each with its `card_of`.
  static Throughput of(const dist::Group& world, const std::string& card, const GptOptions& model,
                       int64_t batch);

  /// "470000 tokens/s  38.1% MFU"
  std::string text(double steps_per_second) const;

  /// Sets `tokens_per_second` and `mfu`.
  void add_to(Report& report, double steps_per_second) const;
};

}  // namespace tandem::examples
