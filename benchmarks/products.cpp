// Matrix products as the back end dispatches them. On a GPU they run in turn with cuBLASLt.

#include <numeric>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/tandem.h>

#include "harness/checks.h"
#include "harness/suite.h"

namespace tandem::bench {
namespace {

using detail::Gemm;
using Products = std::vector<Gemm>;

struct Arithmetic {
  const char* name;
  DType dtype;
  bool tf32;
  double tolerance;
};

constexpr Arithmetic float32 = {"float32", DType::float32, false, 1e-5};
constexpr Arithmetic tf32 = {"tf32", DType::float32, true, 1e-3};
constexpr Arithmetic bfloat16 = {"bfloat16", DType::bfloat16, false, 1e-2};

struct LinearShape {
  int64_t batch, in, out;
};

const std::vector<LinearShape> cpu_shapes = {
    {32, 10, 10}, {256, 64, 128}, {256, 784, 512}, {1024, 1024, 1024}};

const std::vector<LinearShape> gpu_shapes = {
    {64, 10, 10},       {256, 64, 128},    {256, 128, 45},   {256, 784, 512},    {256, 512, 512},
    {256, 512, 784},    {32, 1024, 1024},  {8192, 64, 128},  {250, 785, 513},    {520, 1000, 776},
    {1024, 1024, 1024}, {128, 4096, 4096}, {4096, 512, 512}, {4096, 1024, 1024}, {2048, 2048, 2048},
    {8192, 768, 3072},  {4096, 4096, 4096}};

Tensor random_matrix(const Suite& suite, int64_t rows, int64_t columns, DType dtype) {
  return randn({rows, columns}, {.device = suite.device()}).to(dtype);
}

/// A few rows, against sums in float64.
void check(const Gemm& product, double tolerance) {
  constexpr int64_t checked_rows = 8;
  const Tensor rows = some_rows(product.a.contiguous(), checked_rows);
  const std::vector<float> a = rows.to_vector();
  const std::vector<float> b = product.b.transpose().to_vector();
  const int64_t n = product.b.size(1);
  const int64_t k = product.b.size(0);

  std::vector<float> sums(rows.size(0) * n);
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const float* row = &a[i / n * k];
    sums[i] = static_cast<float>(std::inner_product(row, row + k, &b[i % n * k], 0.0));
  }

  Tensor expected = tensor(sums).reshape({-1, n});
  if (product.bias.defined()) expected = expected + product.bias.to(Device::cpu());
  if (product.relu) expected = relu(expected);
  if (product.mask.defined())
    expected = expected * (some_rows(product.mask, checked_rows) > 0).to(DType::float32);
  check_close("the product", some_rows(product.out, checked_rows), expected, tolerance);

  if (!product.row_sums.defined()) return;
  check_close("the bias gradient", some_rows(product.row_sums, checked_rows),
              sum(rows.to(DType::float32), {1}), tolerance);
}

/// Runs the products once on poisoned outputs and checks them, before they can be timed.
Variant checked_variant(const char* name, ProductKernel kernel, const Products& products,
                        Arithmetic arithmetic) {
  Variant variant = {.name = name, .capture = true};
  variant.work = [kernel, products] {
    set_product_kernel(kernel);
    for (const Gemm& product : products) {
      detail::backend(product.out).gemm.multiply(product);
    }
    set_product_kernel(ProductKernel::automatic);
  };

  for (const Gemm& product : products) {
    product.out.fill_(NAN);
    if (product.row_sums.defined()) product.row_sums.fill_(NAN);
    variant.flops += 2.0 * static_cast<double>(product.out.numel() * product.a.size(1));
  }

  variant.work();
  for (const Gemm& product : products) {
    check(product, arithmetic.tolerance);
  }
  return variant;
}

Products without_epilogues(Products products) {
  for (Gemm& product : products) {
    product = {.out = product.out, .a = product.a, .b = product.b, .tf32 = product.tf32};
  }
  return products;
}

/// The forward with bias and ReLU, the input's gradient with the ReLU mask, and the weight's and bias's.
void linear_case(Suite& suite, LinearShape shape, Arithmetic arithmetic) {
  const Tensor x = random_matrix(suite, shape.batch, shape.in, arithmetic.dtype);
  const Tensor weight = random_matrix(suite, shape.out, shape.in, arithmetic.dtype);
  const Tensor grad = random_matrix(suite, shape.batch, shape.out, arithmetic.dtype);
  const Tensor bias = randn({shape.out}, {.device = suite.device()});

  const Products products = {
      {.out = empty(grad.shape(), x.options()),
       .a = x,
       .b = weight.transpose(),
       .tf32 = arithmetic.tf32,
       .bias = bias,
       .relu = true},
      {.out = empty(x.shape(), x.options()), .a = grad, .b = weight, .tf32 = arithmetic.tf32, .mask = x},
      {.out = empty(weight.shape(), bias.options()),
       .a = grad.transpose(),
       .b = x,
       .tf32 = arithmetic.tf32,
       .row_sums = empty(bias.shape(), bias.options())}};

  std::vector<Variant> variants = {checked_variant("tandem", ProductKernel::automatic, products, arithmetic)};
  if (suite.device().is_cuda()) {
    variants.push_back(checked_variant("cublaslt", ProductKernel::cublaslt, products, arithmetic));
    variants.push_back(checked_variant("cublaslt, no epilogues", ProductKernel::cublaslt,
                                       without_epilogues(products), arithmetic));
  }
  suite.measure(variants);
}

/// The best of our kernels that this GPU has, whatever the rule would choose.
void square_case(Suite& suite, int64_t size) {
  const Tensor a = random_matrix(suite, size, size, DType::bfloat16);
  const Tensor b = random_matrix(suite, size, size, DType::bfloat16);
  const Products products = {{.out = empty(a.shape(), a.options()), .a = a, .b = b.transpose()}};

  const bool is_hopper = detail::gpu_info(suite.device()).architecture == 90;
  const ProductKernel ours = is_hopper ? ProductKernel::hopper : ProductKernel::tensor_core;

  suite.measure({checked_variant("tandem", ours, products, bfloat16),
                 checked_variant("cublaslt", ProductKernel::cublaslt, products, bfloat16)});
}

}  // namespace

void run_benchmarks(Suite& suite) {
  const bool on_gpu = suite.device().is_cuda();
  if (on_gpu) {
    const int64_t size = suite.size(4096, 64);
    suite.run(detail::text("product ", size, "^3 bfloat16"), [&] { square_case(suite, size); });
  }

  std::vector<LinearShape> shapes = on_gpu ? gpu_shapes : cpu_shapes;
  if (suite.quick()) shapes.resize(1);

  for (const Arithmetic arithmetic : on_gpu ? std::vector{float32, tf32, bfloat16} : std::vector{float32}) {
    for (const LinearShape shape : shapes) {
      const std::string name =
          detail::text("linear ", shape.batch, "x", shape.in, "x", shape.out, " ", arithmetic.name);
      suite.run(name, [&] { linear_case(suite, shape, arithmetic); });
    }
  }
}

}  // namespace tandem::bench
