#include <cmath>

#include "gemm_testing.h"

// GEMMs as each back end dispatches them. tests/gemm forces each GPU kernel in turn.

using namespace tandem;
using namespace tandem::test;

TEST_CASE("Linear's three products are right at the examples' sizes, at primes and at tile edges") {
  const LinearShape shapes[] = {{64, 10, 10}, {256, 64, 128}, {256, 128, 45}, {1, 1, 1},     {1, 67, 131},
                                {131, 1, 67}, {67, 131, 1},   {31, 127, 65},  {33, 129, 63}, {1031, 13, 17}};

  for (const Precision precision : all_precisions) {
    for (const LinearShape shape : shapes) {
      for (const ProductCase& product : linear_products(shape, precision)) {
        check_product(product);
      }
    }
  }
}

TEST_CASE("a product with a size of 0 still applies its epilogue") {
  for (const Precision precision : all_precisions) {
    for (const LinearShape shape : {LinearShape{0, 5, 7}, {5, 0, 7}, {5, 7, 0}, {0, 0, 0}}) {
      for (const ProductCase& product : linear_products(shape, precision)) {
        check_product(product);
      }
    }
  }
}

TEST_CASE("products take every layout, padded and unaligned, with the whole epilogue at once") {
  for (const Precision precision : all_precisions) {
    for (const int64_t size : {8, 56}) {
      for (ProductCase product :
           in_all_layouts({.m = size, .n = size + 8, .k = size + 16, .precision = precision})) {
        product.bias = product.relu = product.mask = product.row_sums = true;

        for (const auto& [padding, misalignment] : {std::pair{8, 0}, {3, 0}, {0, 1}}) {
          product.padding = padding;
          product.misalignment = misalignment;
          check_product(product);
        }
      }
    }
  }
}

TEST_CASE("batched products take every layout, and a factor that all batches share") {
  const ProductCase sizes[] = {
      {.m = 6, .n = 1, .k = 64, .batches = 37}, {.m = 6, .n = 64, .k = 1, .batches = 37},
      {.m = 64, .n = 1, .k = 6, .batches = 37}, {.m = 40, .n = 33, .k = 48, .batches = 3},
      {.m = 5, .n = 4, .k = 0, .batches = 2},   {.m = 5, .n = 4, .k = 3, .batches = 1}};

  for (const Precision precision : all_precisions) {
    for (const ProductCase& size : sizes) {
      for (ProductCase product : in_all_layouts(size)) {
        product.precision = precision;
        check_product(product);

        product.shared_b = true;
        product.float32_out = true;
        check_product(product);
      }
    }
  }
}

TEST_CASE("a fused ReLU passes NaN on, and a mask stops it") {
  for (const int64_t size : {4, 64}) {
    const Tensor a = on_device(Values(size * size, NAN), {size, size});
    const Tensor b = on_device(Values(size * size, 1), {size, size});
    const Guarded out({size, size});

    kernels().gemm.multiply({.out = out.tensor(), .a = a, .b = b, .relu = true});
    CHECK_EQUAL(out, Values(size * size, NAN));

    kernels().gemm.multiply({.out = out.tensor(), .a = a, .b = b, .mask = zeros({size, size}, here())});
    CHECK_EQUAL(out, Values(size * size, 0));
  }
}

TEST_CASE("products reach lines and batches past 2^31 elements") {
  // The memory is huge, but only two of its lines are ever touched.
  constexpr int64_t far = (int64_t{1} << 31) + 64;

  for (const int64_t length : {8, 520}) {
    const Tensor memory = empty({far + length}, here(DType::bfloat16));
    const Tensor lines = detail::strided_view(memory, {2, length}, {far, 1});
    lines[0].fill_(1);
    lines[1].fill_(2);

    const Guarded along({2, 2});
    kernels().gemm.multiply({.out = along.tensor(), .a = lines, .b = lines.transpose()});
    CHECK_EQUAL(along, Values({1.0 * length, 2.0 * length, 2.0 * length, 4.0 * length}));

    const Guarded across({length, 8});
    kernels().gemm.multiply({.out = across.tensor(), .a = lines.transpose(), .b = lines.slice(1, 0, 8)});
    CHECK_EQUAL(across, Values(length * 8, 5));

    const Guarded batched({2, 1, 1});
    const Tensor rows = detail::strided_view(memory, {2, 1, length}, {far, length, 1});
    kernels().gemm.multiply({.out = batched.tensor(), .a = rows, .b = rows.transpose()});
    CHECK_EQUAL(batched, Values({1.0 * length, 4.0 * length}));
  }
  release_cached_memory(device());
}
