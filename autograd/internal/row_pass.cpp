#include <algorithm>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/internal/row_pass.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

/// Null unless the lookup's table is a leaf.
RowGradient* gradient_for(const Node& node, const Node::SparseLookup& lookup) {
  Vertex* table = node.input(lookup.input);
  return table && table->is_leaf() ? &static_cast<Leaf*>(table)->row_gradient() : nullptr;
}

/// Those of `tensors` whose memory can be reached in some other way too.
PooledVector<Tensor*> reachable_by_others(PooledVector<Tensor*> tensors) {
  const auto storage_of = [](const Tensor* tensor) { return tensor->impl().storage.get(); };
  PooledVector<Tensor*> by_storage = tensors;
  std::ranges::sort(by_storage, {}, storage_of);

  std::erase_if(tensors, [&](const Tensor* tensor) {
    const std::shared_ptr<Storage>& storage = tensor->impl().storage;
    const auto ours = std::ranges::equal_range(by_storage, storage.get(), {}, storage_of);
    return tensor->numel() == 0 || (!storage->is_foreign() && storage.use_count() == std::ssize(ours));
  });
  return tensors;
}

void replace_by_copies(std::span<Tensor* const> tensors) {
  PooledVector<TensorCopy> copies;

  for (size_t i = 0; i < tensors.size(); ++i) {
    Tensor& tensor = *tensors[i];
    copies.push_back({empty(tensor.shape(), tensor.options()), tensor});
    if (i + 1 < tensors.size() && tensors[i + 1]->device() == tensor.device()) continue;

    backend(tensor).elementwise.copy_all(copies);
    for (size_t done = i + 1 - copies.size(); const TensorCopy& copy : copies) {
      *tensors[done++] = copy.out;
    }
    copies.clear();
  }
}

}  // namespace

void RowPass::begin(std::span<Node* const> nodes) {
  const auto for_each_lookup = [&](auto visit) {
    for (const Node* node : nodes) {
      for (const Node::SparseLookup& lookup : node->sparse_lookups) {
        if (RowGradient* gradient = gradient_for(*node, lookup)) visit(*gradient, lookup);
      }
    }
  };

  for_each_lookup([&](RowGradient& gradient, const Node::SparseLookup&) {
    if (std::ranges::count(gradients_, &gradient) == 0) gradients_.push_back(&gradient);
  });

  // Earlier micro-batches shrink to their distinct rows.
  RowGradient::sum_all(gradients_);

  for_each_lookup([](RowGradient& gradient, const Node::SparseLookup& lookup) {
    gradient.expect(lookup.ids, lookup.padding_id);
  });
  sorts_ = RowGradient::sort_aside(gradients_);
}

void RowPass::end() {
  sorts_.clear();

  PooledVector<Tensor*> borrowed;
  for (RowGradient* gradient : gradients_) {
    gradient->stop_expecting();
    gradient->borrowed(borrowed);
  }
  replace_by_copies(reachable_by_others(std::move(borrowed)));
}

}  // namespace tandem::detail
