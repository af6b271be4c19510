#pragma once

#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include <tandem/nn/observable.h>

// Modules that hold others, under the names "0", "1" and so on. A negative index counts from the end.
namespace tandem::detail {
int64_t checked_position(const char* container, int64_t index, int64_t size);
}

namespace tandem::nn {

/// Applies modules one after another.
class Sequential : public Observable {
 public:
  using SequentialStep = std::function<Tensor(const Tensor&)>;

  template <class... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <class Layer>
  Layer& append(Layer layer) {
    Layer& added = add(std::to_string(steps_->size()), std::move(layer));
    steps_->emplace_back([&added](const Tensor& x) -> Tensor {
      const detail::ModuleCall call(added);
      return added(x);
    });
    return added;
  }

  Tensor operator()(Tensor x) const;

  int64_t size() const { return std::ssize(*steps_); }

  // The steps, to call.

  const SequentialStep& operator[](int64_t index) const { return (*steps_)[position(index)]; }

  const SequentialStep* begin() const { return steps_->data(); }
  const SequentialStep* end() const { return begin() + size(); }

  /// One step's module, as in `model.at<nn::Linear>(-1).weight`.
  template <class Layer = Module>
  Layer& at(int64_t index) const {
    return get_submodule<Layer>(std::to_string(position(index)));
  }

 private:
  int64_t position(int64_t index) const { return detail::checked_position("Sequential", index, size()); }

  detail::UniqueState<std::vector<SequentialStep>> steps_ = std::make_unique<std::vector<SequentialStep>>();
};

/// Modules of one type, or of types derived from it, that its owner calls as it likes:
///
///   nn::ModuleList<Block>& blocks = add("blocks", nn::ModuleList<Block>(12, width));
///   for (const Block& block : blocks) x = block(x, mask);
template <class Child = Module>
class ModuleList : public Module {
 public:
  struct Iterator {
    using iterator_category = std::bidirectional_iterator_tag;
    using value_type = Child;
    using difference_type = std::ptrdiff_t;

    Child* const* place = nullptr;

    Child& operator*() const { return **place; }
    Child* operator->() const { return *place; }
    Iterator& operator++() { return *this = {place + 1}; }
    Iterator& operator--() { return *this = {place - 1}; }
    Iterator operator++(int) { return {place++}; }
    Iterator operator--(int) { return {place--}; }
    bool operator==(const Iterator&) const = default;
  };

  ModuleList() = default;

  /// `count` modules, each made from the same arguments.
  template <class... Arguments>
  explicit ModuleList(int64_t count, const Arguments&... arguments) {
    while (size() < count)
      append(Child(arguments...));
  }

  template <std::derived_from<Child> Added>
  Added& append(Added child) {
    Added& added = add(std::to_string(size()), std::move(child));
    children_->push_back(&added);
    return added;
  }

  int64_t size() const { return std::ssize(*children_); }
  Child& operator[](int64_t index) const {
    return *(*children_)[detail::checked_position("ModuleList", index, size())];
  }

  Iterator begin() const { return {children_->data()}; }
  Iterator end() const { return {children_->data() + size()}; }

 private:
  detail::UniqueState<std::vector<Child*>> children_ = std::make_unique<std::vector<Child*>>();
};

}  // namespace tandem::nn
