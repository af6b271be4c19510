#pragma once

#include <string>
#include <variant>
#include <vector>

#include <tandem/core/shape.h>
#include <tandem/optim/declaration.h>

namespace tandem::detail {

struct DeclaredOption {
  std::string name;
  std::variant<double*, int*, bool*> member;
  optim::Range range;

  double value() const;
  bool can_hold(double value) const;
  void set(double value) const;

  /// Throws, in the name of `op`, for a value outside the range.
  void check(const char* op, double value) const;
};

struct DeclaredState : optim::StateOptions {
  std::string name;

  Shape shape_for(const Shape& parameter) const;
};

/// All that a rule has said of itself, given one group's options.
struct Declared {
  const char* name;
  optim::Granularity granularity;
  std::vector<DeclaredOption> options = {};  ///< The first is the learning rate.
  std::vector<DeclaredState> state = {};

  /// Whether a row-sparse gradient updates only its rows.
  bool skips_absent_rows = false;
};

}  // namespace tandem::detail
