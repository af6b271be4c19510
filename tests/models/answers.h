#pragma once

#include "support/testing.h"

// What fixtures/make_model_fixtures.py wrote.
namespace tandem::test {

/// The tensors whose names begin with `prefix` and a dot, without those, and on the test's device.
inline StateDict answers_under(const std::string& prefix) {
  static const StateDict all = load(fixture("models.safetensors"));
  StateDict part;

  for (const auto& [name, tensor] : all.tensors) {
    if (name.starts_with(prefix + "."))
      part.tensors[name.substr(prefix.size() + 1)] = tensor.to(device()).clone();
  }
  REQUIRE_FALSE(part.tensors.empty());
  return part;
}

inline void check_state(const Stateful& actual, const StateDict& expected, double tolerance) {
  const StateDict state = actual.state_dict();

  for (const auto& entry : expected.tensors) {
    INFO(entry.first);
    CHECK_CLOSE(state.at(entry.first), entry.second, tolerance);
  }
}

}  // namespace tandem::test
