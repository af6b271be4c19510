#pragma once

#include <span>
#include <vector>

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// The tensors that a graph reads its inputs from, since a graph knows only fixed addresses.
///
/// A copy costs about as much as a small kernel. So inputs that are neighbours in one storage, as the fields
/// of a loader's batch are, stay neighbours here and arrive in one copy.
class GraphInputs {
 public:
  /// Makes room for inputs like these.
  explicit GraphInputs(std::span<const Tensor> inputs);

  /// `inputs` have the shapes and dtypes of the first ones, wherever they lie.
  void load(std::span<const Tensor> inputs) const;

  /// Gives `tensors` the host mirrors that `inputs` have, always in the same memory.
  void load_mirrors(std::span<const Tensor> inputs) const;

  std::span<const Tensor> tensors() const { return tensors_; }

  /// Whether `tensor` is a view of one of `tensors`.
  bool holds(const Tensor& tensor) const;

  /// Whether `host_ids` is a view of one of their mirrors.
  bool mirrors(const Tensor& host_ids) const;

 private:
  /// Inputs `first` to `end`, and all the bytes from the start of the first to the end of the last.
  struct Run {
    size_t first;
    size_t end;
    Tensor bytes;
  };

  bool lies_like_ours(const Run& run, std::span<const Tensor> inputs) const;

  std::vector<Tensor> tensors_;
  std::vector<Run> runs_;
};

}  // namespace tandem::detail
