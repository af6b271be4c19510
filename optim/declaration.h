#pragma once

#include <limits>
#include <string>

namespace tandem::detail {
struct Declared;
}

namespace tandem::optim {

/// A part of a parameter. A row is one index of its first dimension.
enum class Granularity { element, row, parameter };

/// The values that an option may have.
struct Range {
  double from = 0;
  double below = std::numeric_limits<double>::infinity();
};

struct StateOptions {
  double initial = 0;

  /// One float32 for each of these. The tensor's shape broadcasts to the parameter's.
  Granularity per = Granularity::element;
};

/// In which an optimizer's rule names its options and its state, so that they are checked, kept and saved.
class Declaration {
 public:
  /// `value` is a member of the rule. Loading a state writes to it.
  void option(const std::string& name, double& value, Range range = {});
  void option(const std::string& name, int& value, Range range = {});
  void option(const std::string& name, bool& value);

  /// A tensor for each parameter. Which there are may depend on the options.
  void state(const std::string& name, const StateOptions& options = {});

  /// With these options a gradient of zero changes nothing, so a table's absent rows need no visit.
  void ignores_zero_gradients();

  // For the library's own use.
  explicit Declaration(detail::Declared& declared) : declared_(declared) {}

 private:
  detail::Declared& declared_;
};

}  // namespace tandem::optim
