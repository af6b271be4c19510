#include <algorithm>
#include <array>
#include <utility>

#include <tandem/autograd/internal/row_gradient.h>
#include <tandem/core/internal/backend.h>

namespace tandem::detail {
namespace {

RowTerms terms_of(const RowSparse& rows) {
  return {.ids = rows.ids, .values = rows.values, .padding_id = RowSparse::unused};
}

RowTerms with_own_handles(RowTerms terms) {
  for (Tensor* tensor : {&terms.ids, &terms.values, &terms.scales, &terms.weights, &terms.bags}) {
    if (tensor->defined()) *tensor = tensor->detach();
  }
  return terms;
}

/// Calls `run(kernels, gradients)` for each device, with its gradients that are `wanted`, each of them once.
template <class Wanted, class Run>
void for_each_device(RowGradient::List all, Wanted wanted, Run run) {
  PooledVector<RowGradient*> left;
  for (RowGradient* gradient : all) {
    if (wanted(*gradient) && std::ranges::count(left, gradient) == 0) left.push_back(gradient);
  }

  while (!left.empty()) {
    const Device device = left.front()->device();
    const auto is_there = [&](const RowGradient* gradient) { return gradient->device() == device; };

    PooledVector<RowGradient*> there;
    std::ranges::copy_if(left, std::back_inserter(there), is_there);
    std::erase_if(left, is_there);
    run(backend(device).embedding, there);
  }
}

}  // namespace

RowGradient::RowGradient(const Tensor& table)
    : device_(table.device()),
      table_(table.dim() == 2 ? TableTerms{table.size(0), table.size(1)} : TableTerms{}) {}

void RowGradient::clear() {
  drop_terms();
  sum_ = {};
  is_summed_ = false;
}

void RowGradient::drop_terms() {
  table_.terms.clear();
  table_.sorted = nullptr;
  received_ = 0;
  last_launch_ = nullptr;
}

void RowGradient::add(const RowTerms& terms) {
  if (!expects(terms)) {
    stop_expecting();

    // Ids that were sorted may have changed since, so they cannot be sorted again.
    const bool is_closed = table_.sorted || (last_launch_ && !is_being_recorded());
    if (is_closed || received_ == TableTerms::most_terms) sum();

    reopen();
    table_.terms.emplace_back();
  }

  table_.terms[received_++] = with_own_handles(terms);
  last_launch_ = backend(device_).runtime.last_launch();
  launch_seen_ = 0;
  graph_sorts_ = table_.sorted != nullptr;
}

void RowGradient::add(const RowSparse& rows) {
  if (!is_empty()) return add(terms_of(rows));

  clear();
  sum_ = rows;
  is_summed_ = rows.defined();
}

/// Makes the sum, if there is one, the first of new terms.
void RowGradient::reopen() {
  if (!is_summed_) return;

  const RowTerms earlier = with_own_handles(terms_of(sum_));
  clear();
  table_.terms.push_back(earlier);
  received_ = 1;
}

const RowSparse& RowGradient::sum() {
  sum_all(std::array{this});
  return sum_;
}

const TableTerms* RowGradient::unsummed() {
  sort_all(std::array{this});
  return is_summed_ || is_empty() ? nullptr : &table_;
}

const TableTerms& RowGradient::as_terms() {
  follow_replays();
  reopen();
  return table_;
}

void RowGradient::move_to(Device device) {
  const RowSparse rows = sum();
  clear();

  device_ = device;
  if (rows.defined()) add(RowSparse{rows.ids.to(device), rows.values.to(device)});
}

void RowGradient::sort_all(List gradients) {
  const auto is_unsorted = [](RowGradient& gradient) {
    if (gradient.is_empty()) return false;

    gradient.stop_expecting();
    gradient.follow_replays();
    return !gradient.is_summed_ && !gradient.table_.sorted;
  };

  for_each_device(gradients, is_unsorted, [](EmbeddingKernels& kernels, List some) {
    PooledVector<TableTerms*> tables;
    for (RowGradient* gradient : some) {
      tables.push_back(&gradient->table_);
      gradient->graph_sorts_ = gradient->is_being_recorded();
    }
    kernels.sort(tables);
  });
}

void RowGradient::sum_all(List gradients) {
  const auto is_unsummed = [](RowGradient& gradient) { return !gradient.is_empty() && !gradient.is_summed_; };
  sort_all(gradients);

  for_each_device(gradients, is_unsummed, [](EmbeddingKernels& kernels, List some) {
    PooledVector<RowSum> sums;
    for (RowGradient* gradient : some) {
      sums.push_back({&gradient->table_, &gradient->sum_});
    }
    kernels.sum(sums);

    for (RowGradient* gradient : some) {
      gradient->is_summed_ = true;
      if (!gradient->last_launch_ || gradient->is_being_recorded()) gradient->drop_terms();
    }
  });
}

void RowGradient::expect(const Tensor& ids, int64_t padding_id) {
  reopen();

  if (table_.terms.size() < TableTerms::most_terms) {
    table_.terms.push_back({.ids = ids, .values = {}, .padding_id = padding_id});
  }
}

PooledVector<std::shared_ptr<void>> RowGradient::sort_aside(List gradients) {
  const auto is_expecting = [](RowGradient& gradient) {
    return gradient.received_ < gradient.table_.terms.size();
  };
  PooledVector<std::shared_ptr<void>> sorts;

  for_each_device(gradients, is_expecting, [&](EmbeddingKernels& kernels, List some) {
    PooledVector<TableTerms*> tables;
    for (RowGradient* gradient : some) {
      tables.push_back(&gradient->table_);
    }
    sorts.push_back(kernels.sort_aside(tables));
  });
  return sorts;
}

bool RowGradient::expects(const RowTerms& terms) const {
  if (received_ == table_.terms.size()) return false;

  const RowTerms& next = table_.terms[received_];
  return next.ids.is_same(terms.ids) && next.padding_id == terms.padding_id;
}

void RowGradient::stop_expecting() {
  if (received_ == table_.terms.size()) return;

  table_.terms.resize(received_);
  table_.sorted = nullptr;
  graph_sorts_ = false;
}

void RowGradient::borrowed(PooledVector<Tensor*>& tensors) {
  for (RowTerms& terms : table_.terms) {
    if (!table_.sorted) tensors.push_back(&terms.ids);

    for (Tensor* tensor : {&terms.values, &terms.scales, &terms.weights, &terms.bags}) {
      if (tensor->defined()) tensors.push_back(tensor);
    }
  }
}

bool RowGradient::is_being_recorded() const {
  return last_launch_ && last_launch_ == backend(device_).runtime.last_launch();
}

void RowGradient::follow_replays() {
  if (!last_launch_ || std::exchange(launch_seen_, *last_launch_) == *last_launch_) return;

  is_summed_ = false;
  if (!graph_sorts_) table_.sorted = nullptr;
}

}  // namespace tandem::detail
