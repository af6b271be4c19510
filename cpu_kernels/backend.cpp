#include <cstdlib>
#include <cstring>
#include <fstream>

#include <sys/mman.h>
#include <unistd.h>

#include <tandem/core/internal/allocator.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/kernels/embedding.h>
#include <tandem/core/internal/wait_meter.h>

#include "families.h"

namespace tandem::detail {
namespace {

constexpr size_t cache_line = 64;
constexpr size_t huge_page = size_t{2} << 20;

size_t round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Big blocks lie on huge pages: without them, every row picked from a large table misses the TLB.
class HostAllocator final : public CachingAllocator {
 public:
  HostAllocator() : CachingAllocator("cpu") {}

 private:
  void* system_allocate(size_t bytes) override {
    if (bytes < huge_page) return std::aligned_alloc(cache_line, round_up(bytes, cache_line));

    const size_t length = whole_pages(bytes);
    void* mapped =
        mmap(nullptr, length + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;

    const auto address = reinterpret_cast<uintptr_t>(mapped);
    const size_t lead = round_up(address, huge_page) - address;
    char* aligned = static_cast<char*>(mapped) + lead;
    if (lead > 0) munmap(mapped, lead);
    munmap(aligned + length, huge_page - lead);

    madvise(aligned, length, MADV_HUGEPAGE);  // only a hint: small pages will do
    return aligned;
  }

  void system_free(void* data, size_t bytes) override {
    if (bytes < huge_page) {
      std::free(data);
    } else {
      munmap(data, whole_pages(bytes));
    }
  }

  int64_t system_free_bytes() override { return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE); }

  static size_t whole_pages(size_t bytes) { return round_up(bytes, sysconf(_SC_PAGESIZE)); }
};

class HostDownload final : public Download {
 public:
  void start(const Tensor& source) override { values_ = source.clone(); }
  Tensor values() override { return values_; }

 private:
  Tensor values_;
};

class HostRuntime final : public Runtime {
 public:
  std::string name() override {
    std::ifstream processors("/proc/cpuinfo");

    for (std::string line; std::getline(processors, line);) {
      const size_t colon = line.find(": ");
      if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
    }
    return "CPU";
  }

  CachingAllocator& allocator() override { return allocator_; }

  void transfer(const Tensor& destination, const Tensor& source) override {
    if (source.numel() > 0) std::memmove(destination.raw_data(), source.raw_data(), source.nbytes());
  }

  std::unique_ptr<Download> make_download() override { return std::make_unique<HostDownload>(); }

  void synchronize() override { throw_if_failed(); }

  void throw_if_failed() override {
    const std::lock_guard lock(mutex_);
    if (!failure_.empty()) throw Error(failure_);
  }

  void mark_failed(const std::string& message) override {
    const std::lock_guard lock(mutex_);
    if (failure_.empty()) failure_ = message;
  }

  void* native_stream() override { return nullptr; }

  std::unique_ptr<Graph> capture(const std::function<void()>&) override {
    fail("capture: the CPU does its work at once, and cannot record it");
  }

  bool can_capture() override { return false; }
  bool is_capturing() override { return false; }

  double time(const std::function<void()>& work) override {
    const double start = steady_seconds();
    work();
    return steady_seconds() - start;
  }

 private:
  HostAllocator allocator_;
  std::mutex mutex_;
  std::string failure_;
};

}  // namespace

Backend& cpu_backend() {
  static Backend backend{
      .runtime = *new HostRuntime,
      .elementwise = *cpu::make_elementwise_kernels().release(),
      .random = *new cpu::Randoms,
      .reduce = *new cpu::Reductions,
      .index = *new cpu::Indexing,
      .gemm = *cpu::make_gemm_kernels().release(),
      .norm = *new cpu::Norms,
      .attention = *new cpu::Attentions,
      .recurrent = *new cpu::Recurrences,
      .conv = *new cpu::Convolutions,
      .embedding = *cpu::make_embedding_kernels().release(),
      .routing = *cpu::make_routing_kernels().release(),
      .loss = *cpu::make_loss_kernels().release(),
      .optimizer = *cpu::make_optimizer_kernels().release(),
  };
  return backend;
}

}  // namespace tandem::detail
