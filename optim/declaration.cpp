#include <algorithm>
#include <cmath>

#include <tandem/core/internal/fail.h>
#include <tandem/optim/internal/declared.h>

namespace tandem::detail {
namespace {

void add_option(Declared& declared, const DeclaredOption& option) {
  if (std::ranges::count(declared.options, option.name, &DeclaredOption::name) > 0) {
    fail(declared.name, ": the option '", option.name,
         "' is declared twice; lr and lazy need no declaration");
  }

  option.check(declared.name, option.value());
  declared.options.push_back(option);
}

}  // namespace

double DeclaredOption::value() const {
  return std::visit([](const auto* field) -> double { return *field; }, member);
}

bool DeclaredOption::can_hold(double value) const {
  return std::holds_alternative<double*>(member) || (value == std::trunc(value) && std::abs(value) < 0x1p31);
}

void DeclaredOption::set(double value) const {
  std::visit([=]<class T>(T* field) { *field = static_cast<T>(value); }, member);
}

void DeclaredOption::check(const char* op, double value) const {
  if (value >= range.from && value < range.below) return;

  fail(op, ": ", name, " must be at least ", range.from, " and ",
       std::isinf(range.below) ? "finite" : text("below ", range.below), ", but is ", value);
}

Shape DeclaredState::shape_for(const Shape& parameter) const {
  if (per == optim::Granularity::parameter) return {};

  Shape shape = parameter;
  if (per == optim::Granularity::row && !shape.empty()) std::fill(shape.begin() + 1, shape.end(), 1);
  return shape;
}

}  // namespace tandem::detail

namespace tandem::optim {

using namespace detail;

void Declaration::option(const std::string& name, double& value, Range range) {
  add_option(declared_, {name, &value, range});
}

void Declaration::option(const std::string& name, int& value, Range range) {
  add_option(declared_, {name, &value, range});
}

void Declaration::option(const std::string& name, bool& value) {
  add_option(declared_, {name, &value, {}});
  if (name != "lazy" || !value) return;

  if (declared_.granularity == Granularity::parameter) {
    fail(declared_.name, ": it needs whole parameters, so it cannot be lazy");
  }
  declared_.skips_absent_rows = true;
}

void Declaration::state(const std::string& name, const StateOptions& options) {
  if (name == "step" || std::ranges::count(declared_.state, name, &DeclaredState::name) > 0) {
    fail(declared_.name, ": the state '", name, "' is declared twice; step needs no declaration");
  }
  if (options.per > declared_.granularity) {
    fail(declared_.name, ": one value of the state '", name, "' covers more than the rule's granularity");
  }
  declared_.state.push_back({options, name});
}

void Declaration::ignores_zero_gradients() {
  if (declared_.granularity != Granularity::parameter) declared_.skips_absent_rows = true;
}

}  // namespace tandem::optim
