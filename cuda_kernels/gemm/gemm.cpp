#include "gemm.h"

#include <tandem/core/factories.h>
#include <tandem/core/internal/elementwise.h>

#include "cublaslt.h"
#include "dispatch.h"
#include "kernels.h"

namespace tandem::detail::cuda {
namespace gemm {
namespace {

class Dispatcher final : public GemmKernels {
 public:
  explicit Dispatcher(const Context& context) : context_(context), library_(context) {}

  void multiply(const Gemm& product) override {
    if (product.b.dtype() != product.a.dtype()) {
      Gemm rounded = product;
      rounded.b = converted_matrix(product.b, product.a.dtype());
      return multiply(rounded);
    }

    const Problem problem = describe(product);
    if (problem.batches * problem.m == 0 || (problem.n == 0 && !problem.out.row_sums)) return;

    const ProductKernel wish = product_kernel();
    const bool asks_library = prefers_library(context_, problem, wish);
    if (product.accumulates) {
      if (!asks_library || !library_.try_multiply(problem, /*accumulates=*/true)) multiply_then_add(product);
      return;
    }
    if (asks_library && multiply_with_library(problem, product.bias)) return;

    choose_kernel(context_, problem, wish)(context_, problem);
  }

 private:
  /// Our own kernels only overwrite.
  void multiply_then_add(const Gemm& product) {
    const Tensor term = empty(product.out.shape(), product.out.options());
    multiply({.out = term, .a = product.a, .b = product.b, .tf32 = product.tf32});
    compute_into(product.out, MapOp::add, product.out, term);
  }

  /// The library does the part of the epilogue that it can, and our kernels do the rest.
  bool multiply_with_library(const Problem& problem, Tensor bias) {
    Problem attempt = problem;
    attempt.out.mask = nullptr;  // It knows only masks of single bits.

    // Rounding the bias to the output's dtype, as it demands, is cheaper than a pass over the output.
    if (bias.defined() && problem.out.is_bfloat16) {
      bias = bias.detach().to(DType::bfloat16);
      attempt.out.bias = static_cast<const float*>(bias.raw_data());
    }

    if (!library_.try_multiply(attempt)) {
      attempt.out = {.data = problem.out.data, .is_bfloat16 = problem.out.is_bfloat16};
      if (!library_.try_multiply(attempt)) return false;
    }

    Problem rest = problem;
    if (attempt.out.bias) rest.out.bias = nullptr;
    if (attempt.out.relu) rest.out.relu = false;
    if (rest.out.bias || rest.out.relu || rest.out.mask) finish_in_place(context_, rest);

    if (problem.out.row_sums && !attempt.out.row_sums) sum_rows(problem);
    return true;
  }

  /// As a product without columns. The tiled kernels sum rows in float32 whatever their arithmetic, so this
  /// takes the one that wastes least time on multiplying nothing.
  void sum_rows(Problem problem) const {
    problem.n = 0;
    if (problem.arithmetic == Arithmetic::float32) problem.arithmetic = Arithmetic::tf32;

    choose_kernel(context_, problem, ProductKernel::tensor_core)(context_, problem);
  }

  const Context& context_;
  CublasLt library_;
};

}  // namespace
}  // namespace gemm

std::unique_ptr<GemmKernels> make_gemm_kernels(const Context& context) {
  return std::make_unique<gemm::Dispatcher>(context);
}

}  // namespace tandem::detail::cuda
