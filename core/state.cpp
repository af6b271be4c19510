#include <charconv>
#include <cstring>
#include <utility>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/core/state.h>

namespace tandem {

const Tensor& StateDict::at(const std::string& name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end())
    detail::fail("none of the ", tensors.size(), " tensors in the state is named '", name, "'");
  return found->second;
}

namespace detail {
namespace {

struct Probe {
  StateDict state;
  std::vector<StateCheck> answers;
};

thread_local Probe* current_probe = nullptr;

}  // namespace

std::optional<StateDict::Rows> rows_in(const StateDict& state, const std::string& name) {
  if (const auto listed = state.rows.find(name); listed != state.rows.end()) {
    const StateDict::Rows& rows = listed->second;
    return rows.first == 0 && rows.stride == 1 ? std::nullopt : std::optional(rows);
  }

  const auto found = state.tensors.find(name);
  return found != state.tensors.end() && found->second.defined() ? owned_rows(found->second) : std::nullopt;
}

Shape whole_shape(Shape shape, const std::optional<StateDict::Rows>& rows) {
  if (rows && !shape.empty()) shape[0] = rows->whole;
  return shape;
}

std::string rows_text(const StateDict::Rows& rows) {
  return text("the rows ", rows.first, ", ", rows.first + rows.stride, ", ... of ", rows.whole);
}

std::vector<std::string> tensor_mismatches(const StateDict& expected, const StateDict& given) {
  std::vector<std::string> mismatches;

  for (const auto& [name, wanted] : expected.tensors) {
    if (!given.tensors.contains(name)) {
      mismatches.push_back(text("'", name, "' is missing"));
      continue;
    }

    const std::optional<StateDict::Rows> wanted_rows = rows_in(expected, name);
    const std::optional<StateDict::Rows> found_rows = rows_in(given, name);
    if (found_rows && found_rows != wanted_rows) {
      mismatches.push_back(text("'", name, "' is ", rows_text(*found_rows), ", but should be the whole table",
                                wanted_rows ? " or " + rows_text(*wanted_rows) : ""));
      continue;
    }

    const Tensor& found = given.at(name);
    const Shape shape = found_rows ? wanted.shape() : whole_shape(wanted.shape(), wanted_rows);
    const bool dtypes_fit =
        found.dtype() == wanted.dtype() || (is_floating(found.dtype()) && is_floating(wanted.dtype()));

    if (found.shape() != shape || !dtypes_fit) {
      mismatches.push_back(text("'", name, "' is ", found.dtype(), " ", found.shape(), ", but should be ",
                                wanted.dtype(), " ", shape));
    }
  }

  for (const auto& [name, found] : given.tensors) {
    if (!expected.tensors.contains(name)) mismatches.push_back(text("'", name, "' is unexpected"));
  }
  return mismatches;
}

std::optional<double> number_in(const StateDict& state, const std::string& key) {
  const auto found = state.metadata.find(key);
  if (found == state.metadata.end()) return {};

  double number = 0;
  const char* end = found->second.data() + found->second.size();
  const auto [stop, error] = std::from_chars(found->second.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

void throw_mismatches(const std::string& receiver, const std::vector<std::string>& mismatches) {
  if (mismatches.empty()) return;

  std::string lines;
  for (const std::string& mismatch : mismatches)
    lines += text("\n  ", mismatch);
  fail("load_state_dict: the state does not fit ", receiver, ":", lines);
}

// C++ cannot tell whether a class overrides it, but in the Itanium ABI a pointer to a virtual member starts
// with its offset in the object's table.
const void* loading_function(const Stateful& object) {
  const auto member = &Stateful::load_state_dict;
  size_t offset = 0;
  const void* const* table = nullptr;

  std::memcpy(&offset, static_cast<const void*>(&member), sizeof offset);
  std::memcpy(static_cast<void*>(&table), static_cast<const void*>(&object), sizeof table);
  return table[offset / sizeof(void*)];
}

StateCheck probe_for_check(Stateful& object) {
  Probe probe;
  Probe* const outer = std::exchange(current_probe, &probe);

  try {
    object.load_state_dict(probe.state);
  } catch (...) {
    probe.answers.clear();
  }

  current_probe = outer;
  return probe.answers.size() == 1 ? probe.answers.front() : nullptr;
}

bool answers_probe(const StateDict& state, StateCheck check) {
  if (current_probe == nullptr || &state != &current_probe->state) return false;

  current_probe->answers.push_back(std::move(check));
  return true;
}

}  // namespace detail
}  // namespace tandem
