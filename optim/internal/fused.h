#pragma once

// What a file in optim/algorithms includes. It defines an UpdateRule, with a `name` and a `declare` beside
// the arithmetic, and then instantiates BuiltinOptimizer.
//
// Those files are compiled twice. nvcc sees the one member that holds the GPU's loop, and the host's compiler
// sees the others.

#include <tandem/core/internal/fail.h>
#include <tandem/optim/algorithms.h>
#include <tandem/optim/declaration.h>

#ifdef __CUDACC__

#include <tandem/cuda_kernels/row_update_loop.cuh>
#include <tandem/cuda_kernels/update_loop.cuh>

template <class Options>
void tandem::detail::BuiltinOptimizer<Options>::update_on_gpu(std::span<const ParameterUpdate> updates) {
  const cuda::Context& context = cuda::context_of(updates.front().parameter.device());

  if constexpr (UpdatesRows<Options>) {
    cuda::update_all_rows<Options>(context, updates);
  } else {
    cuda::update_all<Options>(context, updates);
  }
}

#else

#include <cstring>

#include <tandem/core/factories.h>
#include <tandem/cpu_kernels/update_loop.h>
#include <tandem/optim/internal/parameter_group.h>

namespace tandem::detail {

template <class Options>
class BuiltinOptimizer<Options>::Group final : public ParameterGroup {
 public:
  explicit Group(const Options& options)
      : ParameterGroup(UpdateRule<Options>::name,
                       UpdatesRows<Options> ? optim::Granularity::row : optim::Granularity::element,
                       options_.lr),
        options_(options) {}

  bool is_fused() const override { return true; }

  /// On a GPU the sum of a wide row is spread over several blocks.
  bool sums_terms_on(Device device) const override { return !UpdatesRows<Options> || device.is_cpu(); }

  void update(std::span<const ParameterUpdate> updates) const override {
#ifdef TANDEM_WITH_CUDA
    if (updates.front().parameter.device().is_cuda()) return update_on_gpu(updates);
#endif
    cpu::update_all<Options>(updates);
  }

 private:
  void declare(optim::Declaration& declaration) override {
    declaration.option("lazy", options_.lazy);
    UpdateRule<Options>::declare(declaration, options_);
  }

  Tensor options_for_device() const override {
    Tensor bytes = empty({sizeof options_}, {.dtype = DType::uint8});
    std::memcpy(bytes.raw_data(), &options_, sizeof options_);
    return bytes;
  }

  Options options_;
};

template <class Options>
void BuiltinOptimizer<Options>::add_group(const NamedTensors& parameters, const Options& options) {
  add(parameters, std::make_shared<Group>(options));
}

}  // namespace tandem::detail

#endif
