#pragma once

#include <tandem/core/internal/kernels/embedding.h>

#include "../event.h"
#include "../families.h"

namespace tandem::detail::cuda {

/// Where ids are sorted beside a backward pass.
struct SideStream {
  explicit SideStream(const Context& context);

  Owned<cudaStream_t, cudaStreamDestroy> stream;
  Event forked, finished;
};

class Embeddings final : public Family<EmbeddingKernels> {
 public:
  using Family::Family;

  void sort(std::span<TableTerms* const> tables) override;
  std::shared_ptr<void> sort_aside(std::span<TableTerms* const> tables) override;
  void sum(std::span<const RowSum> sums) override;
  void scatter(std::span<const RowScatter> sums) override;

 private:
  SideStream side_{context_};
};

}  // namespace tandem::detail::cuda
