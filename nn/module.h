#pragma once

#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <tandem/core/detail/mode.h>
#include <tandem/core/state.h>
#include <tandem/core/tensor.h>

namespace tandem::nn {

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
  Module() = default;
  Module(Module&&) = default;

  /// Its own and its children's, under dotted names that start with `prefix` if one is given. A tied
  /// parameter comes once, under its first name.
  NamedTensors parameters(const std::string& prefix = "") const;

  /// The same for state that is saved but not trained, such as BatchNorm's running statistics.
  NamedTensors buffers(const std::string& prefix = "") const;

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
  void collect(const std::string& prefix, Kind kind, NamedTensors& found) const;

  detail::UniqueState<std::vector<Member>> members_ = std::make_unique<std::vector<Member>>();
  std::set<std::string> member_names_;
  detail::Mode is_evaluating_;
};

/// Makes `parameter` the very tensor `source`, so that two modules train one weight. Tie before making an
/// optimizer or a GradientSync.
void tie(Tensor& parameter, const Tensor& source);

}  // namespace tandem::nn
