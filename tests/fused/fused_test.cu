#include "fused_test.cpp"

TEST_CASE("a call that nvcc did not compile refuses a GPU, though the program has a kernel for its functor") {
  const Tensor x = ones({3}, test::here());
  CHECK_CLOSE(elementwise(SwiGlu{}, x, x), host_compiled_swiglu(ones({3}), ones({3})), 1e-6);

  if (x.device().is_cuda()) CHECK_ERROR(host_compiled_swiglu(x, x), "move it to a .cu file");
}
