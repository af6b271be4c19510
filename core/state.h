#pragma once

#include <map>
#include <string>
#include <vector>

#include <tandem/core/detail/lifetimes.h>
#include <tandem/core/tensor.h>

namespace tandem {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

using NamedTensors = std::vector<NamedTensor>;

/// Everything that must be kept of an object. A safetensors file holds its tensors and metadata.
struct StateDict {
  /// A run of the elements of a larger tensor, in row-major order.
  struct Slice {
    Shape whole;
    int64_t offset = 0;
  };

  /// The rows `first`, `first + stride` and so on of a tensor that has `whole` rows.
  struct Rows {
    int64_t whole = 0;
    int64_t first = 0;
    int64_t stride = 1;

    int64_t count() const { return (whole - first + stride - 1) / stride; }
    bool operator==(const Rows&) const = default;
  };

  std::map<std::string, Tensor> tensors = {};
  std::map<std::string, std::string> metadata = {};

  // For a checkpoint, which expects any other tensor to be identical on the ranks that have it.

  std::vector<std::string> per_rank = {};    ///< Tensors in which each rank has values of its own.
  std::map<std::string, Slice> slices = {};  ///< Tensors that are sharded. They are loaded whole.
  std::map<std::string, Rows> rows = {};     ///< Tensors that are one rank's rows of a sharded table.

  /// The tensor of that name. Throws if there is none.
  const Tensor& at(const std::string& name) const;
};

/// A module, optimizer, generator or loader: something that can be saved, and restored exactly.
/// A Checkpoint or Schedule follows it when it is moved, and throws once it is destroyed.
class Stateful : public detail::Followable {
 public:
  Stateful() = default;
  Stateful(const Stateful&) = default;
  Stateful(Stateful&&) = default;
  Stateful& operator=(const Stateful&) = default;
  Stateful& operator=(Stateful&&) = default;
  virtual ~Stateful() = default;

  /// Its tensors may share memory with the object, as in PyTorch.
  virtual StateDict state_dict() const = 0;

  /// Changes nothing unless all of `state` fits, and lists every mismatch.
  virtual void load_state_dict(const StateDict& state) = 0;
};

}  // namespace tandem
