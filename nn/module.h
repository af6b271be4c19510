#pragma once

#include <iosfwd>
#include <memory>
#include <set>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <tandem/core/detail/mode.h>
#include <tandem/core/state.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {
struct ModulePlace;
class ModuleCall;
}  // namespace tandem::detail

namespace tandem::nn {

class Module;

struct NamedModule {
  std::string name;
  Module& module;
};

/// A model or a part of one. Members are named once, where they are declared:
///
///   struct Model : nn::Module {
///     nn::Linear& layer = add("layer", nn::Linear(10, 10));
///     Tensor& gain = add_parameter("gain", ones({10}));
///
///     Tensor operator()(const Tensor& x) const { return layer(x) * gain; }
///   };
///
/// A module can be moved but not copied.
class Module : public Stateful {
 public:
  Module();
  Module(Module&&) = default;

  /// Its own and its children's, under dotted names that start with `prefix` if one is given. A tied
  /// parameter comes once, under its first name.
  NamedTensors parameters(const std::string& prefix = "") const;

  /// The same for state that is saved but not trained, such as BatchNorm's running statistics.
  NamedTensors buffers(const std::string& prefix = "") const;

  /// Its direct children, in the order in which they were added.
  std::vector<NamedModule> named_children() const;

  /// Itself, under the name "", and all modules within it under their dotted names.
  std::vector<NamedModule> named_modules() const;

  /// The module of a dotted name, as in `get_submodule<nn::Linear>("blocks.0.fc")`. Throws unless it is a
  /// Child.
  template <class Child = Module>
  Child& get_submodule(const std::string& name) const {
    Module& found = find_submodule(name);
    if (auto* child = dynamic_cast<Child*>(&found)) return *child;
    refuse_type(name, found, typeid(Child));
  }

  /// The parameter of a dotted name, as in `lstm.get_parameter("weight_hh_l0")`.
  Tensor get_parameter(const std::string& name) const;

  /// Sets the mode of this module and its children, which BatchNorm and Dropout follow. A new module trains.
  void train(bool training = true);
  void eval() { train(false); }
  bool is_training() const { return !is_evaluating_; }

  /// Moves parameters and buffers. Their handles stay valid, and ties hold.
  void to(Device device);

  void zero_grad();

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 protected:
  template <class Child>
  Child& add(const std::string& name, Child child) {
    return static_cast<Child&>(add_child(name, std::make_unique<Child>(std::move(child))));
  }

  /// An undefined tensor stands for an optional parameter that is absent.
  Tensor& add_parameter(const std::string& name, const Tensor& initial);

  /// State that is saved and moved with the module, but not trained.
  Tensor& add_buffer(const std::string& name, const Tensor& initial);

 private:
  friend class detail::ModuleCall;

  /// On the heap, so that the references which `add` returns survive a move of the module.
  struct Member {
    std::string name;
    std::unique_ptr<Module> child = {};
    std::unique_ptr<Tensor> tensor = {};
    bool is_parameter = false;
  };

  enum class Kind { parameters, buffers, both };

  Module& add_child(const std::string& name, std::unique_ptr<Module> child);
  Member& add_member(Member member);
  Module& find_submodule(const std::string& name) const;
  [[noreturn]] static void refuse_type(const std::string& name, const Module& found,
                                       const std::type_info& wanted);
  void collect(const std::string& prefix, Kind kind, NamedTensors& found) const;

  detail::UniqueState<std::vector<Member>> members_ = std::make_unique<std::vector<Member>>();
  std::set<std::string> member_names_;
  detail::Mode is_evaluating_;
  detail::SharedState<detail::ModulePlace> place_;
};

/// A line for each module within it: the name, the type, its own parameters' shapes, and the count of all.
std::string to_string(const Module& module);
std::ostream& operator<<(std::ostream& stream, const Module& module);

/// Makes `parameter` the very tensor `source`, so that two modules train one weight. Tie before making an
/// optimizer or a GradientSync.
void tie(Tensor& parameter, const Tensor& source);

}  // namespace tandem::nn
