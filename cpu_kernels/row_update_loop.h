#pragma once

#include <tandem/core/factories.h>
#include <tandem/core/internal/update_rules.h>

#include "embedding/term_sums.h"
#include "families.h"
#include "summation.h"

// The loop of a rule that has its state by rows: see UpdatesRows.
namespace tandem::detail::cpu {

template <class Rule>
struct RowUpdater {
  Rule rule;
  float* parameter;
  float* state;
  int64_t width;

  [[gnu::always_inline]] void prefetch(int64_t id) const {
    prefetch_row<Cache::first>(parameter + id * width, width);
    __builtin_prefetch(state + id);
  }

  [[gnu::flatten, gnu::always_inline]] void operator()(int64_t id, const float* grads) const {
    float* row = parameter + id * width;
    const auto directions = [&](int64_t i, auto active) {
      return apply([&](float value, float grad) { return rule.direction(value, grad); },
                   load(row + i, active), load(grads + i, active));
    };

    const float squares = serial_sum(0, width, [&](int64_t i, auto active) {
      const Floats some = directions(i, active);
      return some * some;
    });
    const float rate = rule.rate_of_row(squares / width, state[id]);

    for_each_vector(0, width, [&](int64_t i, auto active) {
      store(row + i, load(row + i, active) - rate * directions(i, active), active);
    });
  }
};

template <class Rule>
void update_by_rows(const ParameterUpdate& update, const Rule& rule) {
  if (update.parameter.numel() == 0) return;

  const int64_t rows = update.state[0].numel();
  const int64_t width = update.parameter.numel() / rows;
  const RowUpdater<Rule> updater = {rule, update.parameter.data<float>(), update.state[0].data<float>(),
                                    width};
  const Gradient& gradient = update.gradient;

  if (gradient.terms) {
    const TermSums sums(*gradient.terms);

    return sums.share_rows(2 * width, [=, &sums](int64_t begin, int64_t end) {
      const Tensor sum = empty({width});
      float* grads = sum.data<float>();

      for (int64_t row = begin; row < end; ++row) {
        updater.prefetch(sums.id(std::min(row + prefetch_distance, end - 1)));
        sums.sum(grads, row, 0, width);
        updater(sums.id(row), grads);
      }
    });
  }

  const float* grads = gradient.values.data<float>();
  const int64_t* ids = data_or_null<int64_t>(gradient.ids);

  parallel_for(gradient.ids.defined() ? rows_in_use(gradient.ids) : rows, 2 * width,
               [=](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) {
                   if (ids) updater.prefetch(ids[std::min(row + prefetch_distance, end - 1)]);
                   updater(ids ? ids[row] : row, grads + row * width);
                 }
               });
}

}  // namespace tandem::detail::cpu
