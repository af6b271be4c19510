#pragma once

#include <tandem/core/tensor.h>

// PyTorch's `nn.init`. Each fills a floating tensor in place, which may be a parameter or a view of one. The
// numbers come from the CPU's default generator, so they are the same for any device.
namespace tandem::nn::init {

void constant_(const Tensor& tensor, double value);
void zeros_(const Tensor& tensor);
void ones_(const Tensor& tensor);

void uniform_(const Tensor& tensor, double low = 0, double high = 1);
void normal_(const Tensor& tensor, double mean = 0, double deviation = 1);

/// `low` and `high` are values, and not multiples of the deviation.
void trunc_normal_(const Tensor& tensor, double mean = 0, double deviation = 1, double low = -2,
                   double high = 2);

// For a weight [out, in, ...].

void xavier_uniform_(const Tensor& tensor, double gain = 1);
void xavier_normal_(const Tensor& tensor, double gain = 1);

enum class Fan { in, out };

struct KaimingOptions {
  double negative_slope = 0;  ///< Of the leaky ReLU that follows: PyTorch's `a`.
  Fan mode = Fan::in;
};

void kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
void kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

/// Its rows become orthonormal, or its columns if there are fewer of those.
void orthogonal_(const Tensor& tensor, double gain = 1);

}  // namespace tandem::nn::init
