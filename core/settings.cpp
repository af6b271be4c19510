#include <algorithm>
#include <atomic>
#include <utility>

#include <sched.h>

#include <tandem/core/internal/fail.h>
#include <tandem/core/settings.h>

namespace tandem {
namespace {

std::atomic<int> chosen_threads = 0;
std::atomic<Precision> chosen_precision = Precision::float32;
thread_local std::optional<Precision> scoped_precision;
std::atomic<ProductKernel> chosen_kernel = ProductKernel::automatic;

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? std::max(CPU_COUNT(&cores), 1) : 1;
}

std::atomic<bool> is_detecting_anomaly = false;

}  // namespace

void set_num_threads(int count) {
  constexpr int most_threads = 1024;
  if (count < 1 || count > most_threads)
    detail::fail("set_num_threads: ", count, " is not between 1 and ", most_threads);
  chosen_threads = count;
}

int num_threads() {
  if (chosen_threads == 0) chosen_threads = usable_cores();
  return chosen_threads;
}

void set_precision(Precision precision) {
  chosen_precision = precision;
}

Precision precision() {
  return scoped_precision.value_or(chosen_precision);
}

PrecisionScope::PrecisionScope(Precision precision) : outer_(std::exchange(scoped_precision, precision)) {}

PrecisionScope::~PrecisionScope() {
  scoped_precision = outer_;
}

void set_product_kernel(ProductKernel kernel) {
  chosen_kernel = kernel;
}

ProductKernel product_kernel() {
  return chosen_kernel;
}

void set_detect_anomaly(bool detects) {
  is_detecting_anomaly = detects;
}

bool detects_anomaly() {
  return is_detecting_anomaly;
}

}  // namespace tandem
