#pragma once

#include <array>

#include <tandem/core/internal/update_rules.h>

#include "embedding/term_sums.h"
#include "families.h"
#include "parallel.h"
#include "row_update_loop.h"
#include "simd.h"

// The loop of every built-in optimizer, over dense parameters and the used rows of tables.
namespace tandem::detail::cpu {

/// A parameter and then its state, which all have one shape.
template <size_t count>
using Arrays = std::array<float*, count>;

/// Updates the elements from `first` on, with the gradient values [0, length).
template <size_t... k, class Rule, size_t count>
[[gnu::flatten, gnu::always_inline]] inline void update_run(Rule rule, Arrays<count> arrays, int64_t first,
                                                            const float* grads, int64_t length) {
  for_each_vector(0, length, [&](int64_t i, auto active) {
    const Floats grad = load(grads + i, active);
    float values[count][lanes];
    for (size_t array = 0; array < count; ++array) {
      store(values[array], load(arrays[array] + first + i, active));
    }

    for_each_lane([&](int lane) { rule(values[0][lane], grad[lane], values[1 + k][lane]...); });

    for (size_t array = 0; array < count; ++array) {
      store(arrays[array] + first + i, load(values[array]), active);
    }
  });
}

/// Sums each row's terms and updates the row, so that the sums never leave the first cache.
template <size_t... k, class Rule, size_t count>
[[gnu::always_inline]] inline void update_from_terms(Rule rule, Arrays<count> arrays,
                                                     const TableTerms& table) {
  constexpr int64_t strip = 512;
  const int64_t width = table.width;
  const TermSums sums(table);

  sums.share_rows(count * width, [=, &sums](int64_t begin, int64_t end) {
    alignas(Floats) float grads[strip];

    for (int64_t row = begin; row < end; ++row) {
      const int64_t coming = sums.id(std::min(row + prefetch_distance, end - 1));
      for (const float* array : arrays) {
        prefetch_row<count == 1 ? Cache::first : Cache::second>(array + coming * width, width);
      }

      for (int64_t column = 0; column < width; column += strip) {
        const int64_t length = std::min(strip, width - column);
        sums.sum(grads, row, column, length);
        update_run<k...>(rule, arrays, sums.id(row) * width + column, grads, length);
      }
    }
  });
}

template <class Rule, size_t... k>
[[gnu::always_inline]] inline void update_parameter(const ParameterUpdate& update, const Rule& rule,
                                                    std::index_sequence<k...>) {
  const Arrays<1 + sizeof...(k)> arrays = {update.parameter.data<float>(), update.state[k].data<float>()...};
  const Gradient& gradient = update.gradient;
  if (gradient.terms) return update_from_terms<k...>(rule, arrays, *gradient.terms);

  const float* grads = gradient.values.data<float>();
  if (!gradient.ids.defined()) {
    return parallel_for(gradient.values.numel(), arrays.size(), [&](int64_t begin, int64_t end) {
      update_run<k...>(rule, arrays, begin, grads + begin, end - begin);
    });
  }

  const int64_t* ids = gradient.ids.data<int64_t>();
  const int64_t width = gradient.values.size(1);

  parallel_for(rows_in_use(gradient.ids), arrays.size() * width, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t coming = ids[std::min(row + prefetch_distance, end - 1)];
      for (const float* array : arrays) {
        prefetch_row(array + coming * width, width);
      }
      update_run<k...>(rule, arrays, ids[row] * width, grads + row * width, width);
    }
  });
}

template <class Options>
void update_all(std::span<const ParameterUpdate> updates) {
  for (const ParameterUpdate& update : updates) {
    if (update.used.defined() && *update.used.data<float>() == 0) continue;

    const Step step = {.number = update.step.defined() ? ++*update.step.data<int64_t>() : 0,
                       .is_row_sparse = update.gradient.ids.defined() || update.gradient.terms};
    const auto rule = make_rule<Options>(data_or_null<uint8_t>(update.options), step);

    if constexpr (UpdatesRows<Options>) {
      update_by_rows(update, rule);
    } else {
      with_state_count<UpdateRule<Options>>(update.state.size(),
                                            [&](auto indices) { update_parameter(update, rule, indices); });
    }
  }
}

}  // namespace tandem::detail::cpu
