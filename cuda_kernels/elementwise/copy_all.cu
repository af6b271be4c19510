// Many copies in one launch, as for the parts of a `cat` or the columns of a batch.

#include <bit>
#include <optional>

#include "../families.h"
#include "../launch_list.cuh"

namespace tandem::detail::cuda {
namespace {

/// A longer copy fills the GPU by itself, and the ordinary kernel gives a thread more to do.
constexpr int64_t most_words_in_shared_launch = 1 << 20;

/// Evenly spaced runs of bytes, which move in the widest words that their alignment allows.
struct CopyJob {
  char* out;
  const char* in;
  int64_t out_pitch, in_pitch;
  int64_t words, words_in_run;
  int word_bytes;

  static CopyJob of(const CopyJob& job) { return job; }
  int64_t blocks() const { return ceil_div(words, usual_block); }
};

/// Nothing if the copy converts, or has no such runs.
std::optional<CopyJob> as_runs(const TensorCopy& copy) {
  const auto& [out, in] = copy;
  if (out.dtype() != in.dtype() || out.dim() > max_kernel_rank) return {};

  const Operand operands[] = {out, in};
  const StridedLayout<2> layout(operands);
  const bool has_long_runs = layout.strides[0][0] == 1 && layout.strides[1][0] == 1;
  const int outer = has_long_runs ? 1 : 0;
  if (layout.rank > outer + 1) return {};

  const int64_t element = size_of(out.dtype());
  const int64_t run_bytes = (has_long_runs ? layout.sizes[0] : 1) * element;
  const auto pitch = [&](int operand) {
    return layout.rank > outer ? layout.strides[operand][outer] * element : 0;
  };

  CopyJob job = {.out = static_cast<char*>(out.raw_data()),
                 .in = static_cast<const char*>(in.raw_data()),
                 .out_pitch = pitch(0),
                 .in_pitch = pitch(1)};

  const uintptr_t addresses = reinterpret_cast<uintptr_t>(job.out) | reinterpret_cast<uintptr_t>(job.in);
  job.word_bytes = 1 << std::countr_zero(addresses | job.out_pitch | job.in_pitch | run_bytes | 16);
  job.words = out.nbytes() / job.word_bytes;
  job.words_in_run = run_bytes / job.word_bytes;
  return job;
}

template <class Word>
__device__ void copy_word(char* out, const char* in, int64_t index) {
  reinterpret_cast<Word*>(out)[index] = reinterpret_cast<const Word*>(in)[index];
}

template <class List>
__global__ void copy_all_kernel(const __grid_constant__ List list) {
  const auto [job, block] = list.my_piece();
  const int64_t word = int64_t{block} * usual_block + threadIdx.x;
  const int64_t run = word / job.words_in_run;
  const int64_t in_run = word - run * job.words_in_run;
  await_previous_kernel();
  if (word >= job.words) return;

  char* out = job.out + run * job.out_pitch;
  const char* in = job.in + run * job.in_pitch;

  switch (job.word_bytes) {
    case 16: return copy_word<uint4>(out, in, in_run);
    case 8: return copy_word<uint2>(out, in, in_run);
    case 4: return copy_word<uint32_t>(out, in, in_run);
    case 2: return copy_word<uint16_t>(out, in, in_run);
    default: return copy_word<uint8_t>(out, in, in_run);
  }
}

}  // namespace

void Elementwise::copy_all(std::span<const TensorCopy> copies) {
  PooledVector<CopyJob> jobs;

  for (const TensorCopy& copy : copies) {
    if (copy.out.numel() == 0) continue;

    const std::optional<CopyJob> job = copies.size() > 1 ? as_runs(copy) : std::nullopt;
    if (job && job->words <= most_words_in_shared_launch) {
      jobs.push_back(*job);
    } else {
      copy.out.copy_(copy.in);
    }
  }

  with_launch_lists<CopyJob>(std::span<const CopyJob>(jobs), [&]<class List>(const List& list) {
    launch(context_, copy_all_kernel<List>, list.shape(), list);
  });
}

}  // namespace tandem::detail::cuda
