#include <tandem/core/factories.h>

#include "../parallel.h"
#include "../transpose.h"
#include "epilogue.h"

// `out` is computed in tiles that stay in registers: each step multiplies one row of a panel of `b`, as
// vectors, by one broadcast element from each of a few rows of `a`. So `a` is read as it lies, in either
// layout, and `b` is copied only if it is transposed or will be read often.
namespace tandem::detail::cpu {
namespace {

constexpr int tile_rows = 6;
constexpr int tile_vectors = lanes == 16 ? 4 : 2;  // AVX-512 has 32 registers, the others 16
constexpr int64_t panel_width = tile_vectors * lanes;
constexpr int64_t panel_depth = 512;

/// Rows of `a` that stay in the second cache while the panels pass.
constexpr int64_t block_rows = 88 * tile_rows;

/// With more rows than this, packing pays even for a panel that is not transposed.
constexpr int64_t rows_worth_packing = 8 * tile_rows;

/// Calls `function(vector, count of lanes)` across a tile. Only the last vector may be ragged.
template <int vectors, class Count, class Function>
void across_tile(Count last_count, Function function) {
  unrolled<vectors - 1>([&](auto v) { function(v, AllLanes{}); });
  function(std::integral_constant<int, vectors - 1>{}, last_count);
}

template <int rows, int vectors, class Count>
void multiply_tile(const MatrixProduct& panel, int64_t row, Count last_count, bool accumulate) {
  const auto over_tile = [&](auto function) {
    unrolled<rows>([&](auto r) {
      across_tile<vectors>(last_count, [&](auto v, auto count) { function(r, v, count); });
    });
  };
  const auto out_at = [&](int r, int v) { return panel.out + (row + r) * panel.out_stride + v * lanes; };

  Floats sums[rows][vectors];
  over_tile([&](auto r, auto v, auto) {
    sums[r][v] = Floats{};
    if constexpr (vectors == tile_vectors) __builtin_prefetch(out_at(r, v));
  });

  const float* a = panel.a.at(row, 0);
  const float* b = panel.b.values;
  for (int64_t left = panel.k; left > 0; --left, a += panel.a.column_stride, b += panel.b.row_stride) {
    Floats right[vectors];
    across_tile<vectors>(last_count, [&](auto v, auto count) { right[v] = load(b + v * lanes, count); });
    over_tile([&](auto r, auto v, auto) { sums[r][v] += a[r * panel.a.row_stride] * right[v]; });
  }

  if (accumulate) over_tile([&](auto r, auto v, auto count) { sums[r][v] += load(out_at(r, v), count); });
  apply_epilogue(panel, [&](auto step) {
    over_tile([&](auto r, auto v, auto count) { step(sums[r][v], row + r, v * lanes, count); });
  });
  over_tile([&](auto r, auto v, auto count) { store(out_at(r, v), sums[r][v], count); });
}

template <int vectors, class Count>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const MatrixProduct& shared, Count last_count,
                                                    bool accumulate) {
  const MatrixProduct panel = shared;  // which no store can change
  int64_t row = 0;

  for (; row + tile_rows <= panel.m; row += tile_rows) {
    multiply_tile<tile_rows, vectors>(panel, row, last_count, accumulate);
  }
  if (row + 4 <= panel.m) {
    multiply_tile<4, vectors>(panel, row, last_count, accumulate);
    row += 4;
  } else if (row + 2 <= panel.m) {
    multiply_tile<2, vectors>(panel, row, last_count, accumulate);
    row += 2;
  }
  if (row < panel.m) multiply_tile<1, vectors>(panel, row, last_count, accumulate);
}

/// For a product of at most `panel_width` columns, whose `b` has contiguous rows.
template <int vectors = tile_vectors>
void multiply_panel(const MatrixProduct& panel, bool accumulate) {
  const int last_count = panel.n - (vectors - 1) * lanes;

  if constexpr (vectors > 1) {
    if (last_count <= 0) return multiply_panel<vectors - 1>(panel, accumulate);
  }
  if constexpr (vectors == tile_vectors) {
    if (last_count == lanes) return multiply_tiles<vectors>(panel, AllLanes{}, accumulate);
  }
  multiply_tiles<vectors>(panel, last_count, accumulate);
}

/// Copies b [k, n] into rows that are `stride` apart, which is a multiple of the lanes.
void pack_panel(float* packed, int64_t stride, Matrix b, int64_t k, int64_t n) {
  if (b.column_stride != 1) return transpose(packed, stride, b.values, b.column_stride, n, k);

  for (int64_t row = 0; row < k; ++row) {
    const float* from = b.at(row, 0);
    for_each_vector(0, n,
                    [&](int64_t i, auto count) { store(packed + row * stride + i, load(from + i, count)); });
  }
}

[[gnu::noinline]] void pack_and_multiply_panel(MatrixProduct panel, bool accumulate) {
  alignas(64) float packed[panel_depth * panel_width];
  const int64_t stride = divide_up(panel.n, lanes) * lanes;
  pack_panel(packed, stride, panel.b, panel.k, panel.n);

  for (int64_t row = 0; panel.rounds_b && row < panel.k; ++row) {
    float* values = packed + row * stride;
    for_each_vector(0, panel.n, [&](int64_t i, auto count) {
      store(values + i, rounded_to_bfloat16(load(values + i, count)));
    });
  }

  panel.b = {packed, stride, 1};
  multiply_panel(panel, accumulate);
}

/// A length that cuts `total` into few, nearly equal pieces: a thin last piece would be slow.
int64_t even_piece(int64_t total, int64_t longest, int64_t multiple) {
  return divide_up(total, divide_up(total, longest) * multiple) * multiple;
}

/// A transposed `a` gives each step a cache line of its own, which the hardware does not fetch ahead. So all
/// that a panel's steps span must stay in the second cache.
int64_t longest_depth(Matrix a) {
  constexpr int64_t cached_floats = 64 << 10;
  const int64_t steps = cached_floats / std::max<int64_t>(a.column_stride, 1);
  return std::clamp(steps / lanes * lanes, panel_depth / 4, panel_depth);
}

/// Calls `function(panel, its first step of k, its first column)`. Only the last steps have the epilogue.
template <class Function>
void for_each_panel(const MatrixProduct& product, const Function& function) {
  const int64_t height = even_piece(product.m, block_rows, tile_rows);
  const int64_t depth = even_piece(product.k, longest_depth(product.a), lanes);

  for (int64_t row = 0; row < product.m; row += height) {
    const int64_t rows = std::min(height, product.m - row);

    for (int64_t step = 0; step < product.k; step += depth) {
      for (int64_t column = 0; column < product.n; column += panel_width) {
        MatrixProduct panel = product.block(row, rows, column, std::min(panel_width, product.n - column));
        panel.k = std::min(depth, product.k - step);
        panel.a = panel.a.from(0, step);

        if (step + panel.k < product.k) {
          panel.bias = panel.mask = nullptr;
          panel.relu = false;
        }
        function(panel, step, column);
      }
    }
  }
}

}  // namespace

void multiply_tiled(const MatrixProduct& product, bool accumulate) {
  const bool pack = product.rounds_b || product.b.column_stride != 1 ||
                    (product.m > rows_worth_packing && product.n > panel_width);
  if (!pack && product.n <= panel_width && product.k <= panel_depth)
    return multiply_panel(product, accumulate);

  for_each_panel(product, [=](MatrixProduct panel, int64_t step, int64_t) {
    panel.b = panel.b.from(step, 0);
    const bool adds = accumulate || step > 0;
    pack ? pack_and_multiply_panel(panel, adds) : multiply_panel(panel, adds);
  });
}

PackedFactor::PackedFactor(Matrix b, int64_t k, int64_t n)
    : panels_(empty({divide_up(n, panel_width), k, panel_width})) {
  float* panels = panels_.data<float>();

  parallel_for(panels_.size(0), k * panel_width, [=](int64_t begin, int64_t end) {
    for (int64_t column = begin * panel_width; column < end * panel_width; column += panel_width) {
      pack_panel(panels + column * k, panel_width, b.from(0, column), k, std::min(panel_width, n - column));
    }
  });
}

void PackedFactor::multiply(const MatrixProduct& product) const {
  const float* panels = panels_.data<float>();

  for_each_panel(product, [&](MatrixProduct panel, int64_t step, int64_t column) {
    panel.b = {panels + column * product.k + step * panel_width, panel_width, 1};
    multiply_panel(panel, step > 0);
  });
}

}  // namespace tandem::detail::cpu
