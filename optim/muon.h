#pragma once

#include <tandem/optim/optimizer.h>

namespace tandem::optim {

struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;  ///< Decoupled, as AdamW's.
  double momentum = 0.95;
  bool nesterov = true;
  double eps = 1e-7;
  int ns_steps = 5;

  /// Scales a step to the size of AdamW's, so that its rates carry over: PyTorch's `adjust_lr_fn`.
  bool match_rms_adamw = false;
};

/// Momentum, made orthogonal by Newton-Schulz iterations in bfloat16. It is for the matrices of hidden
/// layers, and refuses other shapes: give the rest of a model to AdamW. The arithmetic and the defaults are
/// PyTorch's.
class Muon : public Optimizer {
 public:
  explicit Muon(const NamedTensors& parameters, const MuonOptions& options = {}) {
    add_group(parameters, options);
  }
  void add_group(const NamedTensors& parameters, const MuonOptions& options);
};

}  // namespace tandem::optim
