#pragma once

#include <optional>
#include <vector>

#include <tandem/autograd/attention.h>
#include <tandem/core/bags.h>
#include <tandem/core/tensor.h>

// The differentiable ops. Views, `to` and `clone` are methods of Tensor, and differentiable too.
namespace tandem {

// Arithmetic broadcasts as in NumPy, and either side may be a number. Both tensors have one dtype, except
// that bfloat16 with float32 gives float32. Division and `pow` are for floating tensors.

Tensor operator+(Operand a, Operand b);
Tensor operator-(Operand a, Operand b);
Tensor operator*(Operand a, Operand b);
Tensor operator/(Operand a, Operand b);
Tensor operator-(const Tensor& x);
Tensor pow(Operand base, Operand exponent);
Tensor maximum(Operand a, Operand b);
Tensor minimum(Operand a, Operand b);

// In place. When autograd has to follow, `a += b` means `a = a + b` instead.

Tensor& operator+=(Tensor& a, Operand b);
Tensor& operator-=(Tensor& a, Operand b);
Tensor& operator*=(Tensor& a, Operand b);
Tensor& operator/=(Tensor& a, Operand b);

// Comparisons give boolean tensors, which combine with &, | and ~. Those also take the bits of integers.

Tensor operator==(Operand a, Operand b);
Tensor operator!=(Operand a, Operand b);
Tensor operator<(Operand a, Operand b);
Tensor operator<=(Operand a, Operand b);
Tensor operator>(Operand a, Operand b);
Tensor operator>=(Operand a, Operand b);
Tensor operator&(const Tensor& a, const Tensor& b);
Tensor operator|(const Tensor& a, const Tensor& b);
Tensor operator~(const Tensor& x);

/// `a` where the boolean `condition` holds, and `b` elsewhere. All three broadcast. Two numbers give float32.
Tensor where(const Tensor& condition, Operand a, Operand b);

Tensor abs(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor relu(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor gelu(const Tensor& x);  ///< The erf form. See also `gelu_tanh`.

// With no `dims`, over all elements. Integers and booleans sum to int64.

Tensor sum(const Tensor& x, const Shape& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Shape& dims = {}, bool keepdim = false);

/// NaN is the largest value. Equal maxima share the gradient evenly.
Tensor amax(const Tensor& x, const Shape& dims = {}, bool keepdim = false);

/// The position of the first maximum along `dim`, or among all elements in row-major order.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);

Tensor cat(const std::vector<Tensor>& parts, int64_t dim = 0);

/// Joins tensors of one shape along a new dimension.
Tensor stack(const std::vector<Tensor>& parts, int64_t dim = 0);

// These give views of `x`.

/// Pieces of `size` along `dim`, of which the last may be smaller.
std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int64_t dim = 0);

/// So that `split(x, {4})` means a list of one size.
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> sizes, int64_t dim = 0) {
  return split(x, Shape(sizes), dim);
}

/// `x.select(dim, i)` for every i.
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);

/// As in PyTorch: vectors, matrices, or batches of matrices whose leading dimensions broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

enum class Activation { none, relu, gelu, gelu_tanh };

/// activation(x @ weight^T + bias), with x [..., in] and weight [out, in]. It is one kernel, but for a GELU,
/// which takes a second.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              Activation activation = Activation::none);

Tensor softmax(const Tensor& x, int64_t dim);
Tensor log_softmax(const Tensor& x, int64_t dim);

struct LayerNormOptions {
  double eps = 1e-5;
};

/// Gives each row of x [..., width] mean 0 and variance 1, then applies `weight` and `bias` [width], if
/// given.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const LayerNormOptions& options = {});

struct RMSNormOptions {
  double eps = 0x1p-23;  ///< float32's epsilon
};

/// Divides each row of x [..., width] by its root mean square, then applies `weight` [width], if given.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const RMSNormOptions& options = {});

struct NormalizedSum {
  Tensor sum, normalized;
};

// a + b, of one shape, and the norm of that in the same kernel: the way from one residual branch to the next.
// `b` may be undefined, for the first branch: backward still adds the two gradients of `a` in its kernel.

NormalizedSum add_layer_norm(const Tensor& a, const Tensor& b, const Tensor& weight = {},
                             const Tensor& bias = {}, const LayerNormOptions& options = {});
NormalizedSum add_rms_norm(const Tensor& a, const Tensor& b, const Tensor& weight = {},
                           const RMSNormOptions& options = {});

struct EmbeddingOptions {
  std::optional<int64_t> padding_id = {};  ///< Its row gets no gradient.
  bool sparse = false;                     ///< The table's gradient holds only the rows that were used.
};

/// The rows of table [rows, width] that `ids` (int32 or int64, any shape) name: [..., width].
Tensor embedding(const Tensor& ids, const Tensor& table, const EmbeddingOptions& options = {});

enum class Pooling { mean, sum };

struct EmbeddingBagOptions {
  Pooling mode = Pooling::mean;
  std::optional<int64_t> padding_id = {};  ///< Left out of its bag. A bag of nothing else gives zeros.
  bool sparse = false;
};

/// One pooled row for each bag of ids [bags, length]: [bags, width].
Tensor embedding_bag(const Tensor& ids, const Tensor& table, const EmbeddingBagOptions& options = {});

/// The same for bags of any length: `embedding_bag({ids, offsets}, table)`. Weights need `Pooling::sum`, and
/// may require grad. Without offsets, ids and weights are [bags, length].
Tensor embedding_bag(const Bags& bags, const Tensor& table, const EmbeddingBagOptions& options = {});

// One lookup for each pair of ids[i] and tables[i]. They share their launches, and the tables may differ in
// shape.

std::vector<Tensor> embedding(const std::vector<Tensor>& ids, const std::vector<Tensor>& tables,
                              const EmbeddingOptions& options = {});
std::vector<Tensor> embedding_bag(const std::vector<Tensor>& ids, const std::vector<Tensor>& tables,
                                  const EmbeddingBagOptions& options = {});

/// A template only so that braces which would fit either list mean the one above.
template <class = void>
std::vector<Tensor> embedding_bag(const std::vector<Bags>& bags, const std::vector<Tensor>& tables,
                                  const EmbeddingBagOptions& options = {});

/// The dot product of each of vectors [bags, width] with the rows that its ids [bags, k] name: [bags, k]. The
/// rows are never written out.
Tensor embedding_scores(const Tensor& ids, const Tensor& table, const Tensor& vectors,
                        const EmbeddingOptions& options = {});

}  // namespace tandem
