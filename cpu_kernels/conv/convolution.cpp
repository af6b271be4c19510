// A convolution is a product of the weights with patches: the pixels under each window, unfolded into a row.
// Patches are made a block at a time, so that they never leave the cache.

#include <tandem/core/factories.h>

#include "../families.h"
#include "../gemm/matrix.h"
#include "../transpose.h"
#include "depthwise.h"
#include "outputs.h"

namespace tandem::detail::cpu {
namespace {

/// Consecutive output pixels of the batch, for one group of channels.
struct Block {
  int64_t first, rows;
  int group;
};

class UnfoldedConvolution {
 public:
  explicit UnfoldedConvolution(const Convolution& convolution)
      : windows_(convolution.windows),
        groups_(convolution.groups),
        channels_(convolution.group_channels()),
        filters_(convolution.group_filters()),
        all_filters_(convolution.filters()),
        patch_size_(convolution.patch_size()),
        pixels_(windows_.images * windows_.output_pixels()),
        block_rows_(std::min(pixels_, std::clamp<int64_t>(cached_floats / patch_size_ / 48, 2, 10) * 48)),
        input_(convolution.input.data<float>()),
        weight_(convolution.weight.data<float>()),
        output_(convolution.output.data<float>()) {
    const int64_t work = pixels_ * patch_size_ * (groups_ + all_filters_ / 16);
    parts_ = std::clamp<int64_t>(work / work_per_thread, 1, num_threads());
    patches_ = empty({parts_, block_rows_ * patch_size_});
  }

  void forward(const float* bias) const {
    const auto weights = packed_weights(/*transposed=*/true);

    in_parts(pixels_, [&](int64_t, int64_t begin, int64_t end, float* patches) {
      for_each_block(begin, end, [&](Block block) {
        unfold(patches, block);
        weights[block.group].multiply({.m = block.rows,
                                       .n = filters_,
                                       .k = patch_size_,
                                       .a = {patches, patch_size_, 1},
                                       .out = output_of(block),
                                       .out_stride = all_filters_,
                                       .bias = bias ? bias + block.group * filters_ : nullptr});
      });
    });
  }

  /// Windows overlap, so each thread takes whole images.
  void input_gradient() const {
    const auto weights = packed_weights(/*transposed=*/false);

    in_parts(windows_.images, [&](int64_t, int64_t begin, int64_t end, float* patches) {
      int64_t cleared = begin;

      for_each_block(begin * windows_.output_pixels(), end * windows_.output_pixels(), [&](Block block) {
        weights[block.group].multiply({.m = block.rows,
                                       .n = patch_size_,
                                       .k = filters_,
                                       .a = {output_of(block), all_filters_, 1},
                                       .out = patches,
                                       .out_stride = patch_size_});

        for (; cleared * windows_.output_pixels() < block.first + block.rows; ++cleared) {
          clear_input(input_, windows_, cleared);
        }
        fold(patches, block);
      });
    });
  }

  /// Each thread sums over its own pixels, and their sums are added in order. The sums are transposed, so
  /// that vectors run along the filters, of which even a first layer has many.
  void weight_gradient() const {
    const int64_t size = patch_size_ * all_filters_;
    const Tensor sums_of_parts = empty({parts_, size});
    float* const total = sums_of_parts.data<float>();

    in_parts(pixels_, [&](int64_t part, int64_t begin, int64_t end, float* patches) {
      float* const sums = total + part * size;
      if (begin == end) std::fill_n(sums, size, 0.f);

      for_each_block(begin, end, [&](Block block) {
        unfold(patches, block);
        multiply_tiled({.m = patch_size_,
                        .n = filters_,
                        .k = block.rows,
                        .a = {patches, 1, patch_size_},
                        .b = {output_of(block), all_filters_, 1},
                        .out = sums + block.group * filters_,
                        .out_stride = all_filters_},
                       /*accumulate=*/block.first > begin);
      });
    });

    // A band at a time, while it is in the cache.
    constexpr int64_t band = 16;
    parallel_for(divide_up(patch_size_, band), band * all_filters_ * parts_, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * band; first < end * band; first += band) {
        const int64_t rows = std::min(band, patch_size_ - first);
        float* const sums = total + first * all_filters_;

        for (int64_t part = 1; part < parts_; ++part) {
          add(sums, sums + part * size, rows * all_filters_);
        }
        transpose(weight_ + first, patch_size_, sums, all_filters_, rows, all_filters_);
      }
    });
  }

 private:
  /// The size of a block of patches, which shares the second cache with the weights and the result.
  static constexpr int64_t cached_floats = 1 << 15;

  /// For each group, [filters, patch] or its transpose.
  PooledVector<PackedFactor> packed_weights(bool transposed) const {
    PooledVector<PackedFactor> weights;

    for (int group = 0; group < groups_; ++group) {
      const Matrix own = {weight_ + group * filters_ * patch_size_, patch_size_, 1};
      weights.push_back(transposed ? PackedFactor(own.transposed(), patch_size_, filters_)
                                   : PackedFactor(own, filters_, patch_size_));
    }
    return weights;
  }

  int64_t image_size() const { return int64_t{windows_.input_pixels()} * windows_.channels; }
  float* output_of(Block block) const {
    return output_ + block.first * all_filters_ + block.group * filters_;
  }

  /// Calls `function(part, begin, end, the part's memory for patches)` on ranges that cover [0, count).
  template <class Function>
  void in_parts(int64_t count, const Function& function) const {
    parallel_for(parts_, work_per_thread, [&](int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) {
        function(part, count * part / parts_, count * (part + 1) / parts_,
                 patches_.data<float>() + part * patches_.size(1));
      }
    });
  }

  template <class Function>
  void for_each_block(int64_t begin, int64_t end, const Function& function) const {
    for (int64_t first = begin; first < end; first += block_rows_) {
      for (int group = 0; group < groups_; ++group) {
        function(Block{first, std::min(block_rows_, end - first), group});
      }
    }
  }

  /// Calls `visit(a tap's part of a patch, the same channels of its input pixel)`. The padding is null.
  template <class Visit>
  [[gnu::flatten]] void for_each_tap(float* patches, Block block, Visit visit) const {
    const Windows windows = windows_;
    const int channels = channels_;
    float* image = input_ + block.first / windows.output_pixels() * image_size() + block.group * channels;
    int pixel = block.first % windows.output_pixels();

    for (int64_t row = 0; row < block.rows; ++row) {
      windows.for_each_tap(pixel, [&](int, int input) {
        visit(patches, input == Windows::outside ? nullptr : image + input * windows.channels, channels);
        patches += channels;
      });

      if (++pixel == windows.output_pixels()) {
        pixel = 0;
        image += image_size();
      }
    }
  }

  void unfold(float* patches, Block block) const {
    if (channels_ == 1)
      return for_each_tap(patches, block, [](float* to, const float* from, int) { *to = from ? *from : 0; });

    for_each_tap(patches, block, [](float* to, const float* from, int channels) {
      for_each_vector(0, channels, [&](int64_t i, auto count) {
        store(to + i, from ? load(from + i, count) : Floats{}, count);
      });
    });
  }

  void fold(float* patches, Block block) const {
    for_each_tap(patches, block, [](const float* from, float* to, int channels) {
      if (to) add(to, from, channels);
    });
  }

  static void add(float* sums, const float* terms, int64_t size) {
    for_each_vector(0, size, [&](int64_t i, auto count) { add_to(sums + i, load(terms + i, count), count); });
  }

  Windows windows_;
  int groups_;
  int channels_, filters_;  ///< Of one group.
  int64_t all_filters_, patch_size_, pixels_, block_rows_;
  float *input_, *weight_, *output_;

  int64_t parts_;
  Tensor patches_;
};

void convolve_float32(const Convolution& convolution) {
  if (convolution.group_channels() == 1 && convolution.group_filters() == 1)
    return convolve_depthwise(convolution);

  const UnfoldedConvolution unfolded(convolution);
  switch (convolution.pass) {
    case Convolution::Pass::forward: return unfolded.forward(data_or_null<float>(convolution.bias));
    case Convolution::Pass::input_gradient: return unfolded.input_gradient();
    case Convolution::Pass::weight_gradient: return unfolded.weight_gradient();
  }
}

}  // namespace

void Convolutions::convolve(const Convolution& convolution) {
  if (convolution.input.dtype() == DType::float32) return convolve_float32(convolution);

  Convolution wide = convolution;
  for (Tensor* tensor : {&wide.input, &wide.weight, &wide.output}) {
    *tensor = tensor == &wide.result() ? empty(tensor->shape()) : tensor->to(DType::float32);
  }
  convolve_float32(wide);
  convolution.result().copy_(wide.result());
}

}  // namespace tandem::detail::cpu
