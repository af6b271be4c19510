// Walking a model's modules, and printing them.

#include <algorithm>
#include <ostream>

#include <cxxabi.h>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/nn/module.h>

namespace tandem::nn {

using namespace detail;

namespace {

/// Without namespaces and template arguments.
std::string plain_name(const std::type_info& type) {
  const std::unique_ptr<char, decltype(&free)> whole(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), free);

  std::string name = whole ? whole.get() : type.name();
  if (name.ends_with('>')) name.resize(name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

std::string with_commas(int64_t count) {
  std::string digits = std::to_string(count);
  for (int64_t place = std::ssize(digits) - 3; place > 0; place -= 3)
    digits.insert(digits.begin() + place, ',');
  return digits;
}

std::string line_for(const Module& module) {
  std::string own;
  int64_t count = 0, frozen = 0;

  for (const auto& [name, tensor] : module.parameters()) {
    const Shape shape = whole_shape(tensor.shape(), owned_rows(tensor));
    const int64_t size = checked_numel("to_string", shape);

    count += size;
    if (!tensor.requires_grad()) frozen += size;
    if (name.find('.') == std::string::npos) own += text(own.empty() ? "" : ", ", name, " ", shape);
  }

  std::string line = plain_name(typeid(module));
  if (!own.empty()) line += text("(", own, ")");
  if (count > 0) line += text(", ", with_commas(count), count == 1 ? " parameter" : " parameters");
  if (frozen > 0) line += text(", ", with_commas(frozen), " frozen");
  return line;
}

}  // namespace

std::vector<NamedModule> Module::named_children() const {
  std::vector<NamedModule> children;
  for (const Member& member : *members_) {
    if (member.child) children.push_back({member.name, *member.child});
  }
  return children;
}

std::vector<NamedModule> Module::named_modules() const {
  std::vector<NamedModule> modules = {{"", const_cast<Module&>(*this)}};

  for (const NamedModule& child : named_children()) {
    for (const NamedModule& inner : child.module.named_modules())
      modules.push_back({inner.name.empty() ? child.name : text(child.name, ".", inner.name), inner.module});
  }
  return modules;
}

Module& Module::find_submodule(const std::string& name) const {
  const size_t dot = name.find('.');
  const std::string first = name.substr(0, dot);
  std::string names;

  for (const NamedModule& child : named_children()) {
    if (child.name == first)
      return dot == std::string::npos ? child.module : child.module.find_submodule(name.substr(dot + 1));
    names += text(names.empty() ? "" : ", ", child.name);
  }
  fail("get_submodule: ", plain_name(typeid(*this)), " has no child '", first, "'",
       names.empty() ? "" : ", only ", names);
}

Tensor Module::get_parameter(const std::string& name) const {
  NamedTensors all;
  collect("", Kind::parameters, all);

  const auto found = std::ranges::find(all, name, &NamedTensor::name);
  if (found == all.end())
    fail("get_parameter: ", plain_name(typeid(*this)), " has no parameter '", name, "'");
  return found->tensor;
}

void Module::refuse_type(const std::string& name, const Module& found, const std::type_info& wanted) {
  fail("get_submodule: '", name, "' is of the type ", plain_name(typeid(found)), ", not ",
       plain_name(wanted));
}

std::string to_string(const Module& module) {
  std::string lines;

  for (const NamedModule& inner : module.named_modules()) {
    const std::string indent(2 + 2 * std::ranges::count(inner.name, '.'), ' ');
    if (!inner.name.empty()) lines += text("\n", indent, inner.name.substr(inner.name.rfind('.') + 1), ": ");
    lines += line_for(inner.module);
  }
  return lines;
}

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  return stream << to_string(module);
}

}  // namespace tandem::nn
