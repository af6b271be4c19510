#include <cmath>
#include <mutex>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/random.h>

namespace tandem {

using namespace detail;

namespace {

Tensor draw(Shape shape, DType dtype, const Tensor& state, const Distribution& distribution) {
  Tensor values = empty(std::move(shape), {.dtype = dtype, .device = state.device()});

  // A rerun draws from a copy of the state that the first run found.
  const Tensor before =
      Journal::current() ? Journal::once("a random draw", [&] { return Journal::Note{state.clone()}; }).tensor
                         : Tensor();

  backend(state).random.draw(values, Journal::is_being_read() ? before.clone() : state, distribution);
  return values;
}

struct DefaultGenerators {
  std::mutex mutex;
  uint64_t seed = 0;
  std::map<int, Generator> by_device;
};

DefaultGenerators& default_generators() {
  static DefaultGenerators generators;
  return generators;
}

Tensor with_options(const char* op, const Tensor& values, const TensorOptions& options) {
  if (!is_floating(options.dtype)) fail(op, ": ", options.dtype, " is not a floating dtype; use randint");

  return options.pinned ? empty(values.shape(), options).copy_(values) : values.to(options.dtype);
}

}  // namespace

Generator::Generator(uint64_t seed, Device device)
    : state_(empty({2}, {.dtype = DType::int64, .device = device})) {
  this->seed(seed);
}

void Generator::seed(uint64_t seed) {
  if (!Journal::is_being_read()) state_.copy_(tensor<int64_t>({static_cast<int64_t>(seed), 0}));
}

Tensor Generator::uniform(Shape shape, double low, double high) {
  const auto first = static_cast<float>(low);
  const auto end = static_cast<float>(high);
  if (!std::isfinite(end - first) || first > end)
    fail("uniform: [", low, ", ", high, ") is not a finite range");

  return draw(std::move(shape), DType::float32, state_,
              {.kind = Distribution::Kind::uniform,
               .offset = first,
               .scale = end - first,
               .limit = std::nextafter(end, first)});
}

Tensor Generator::normal(Shape shape, double mean, double deviation) {
  if (!(deviation >= 0)) fail("normal: the deviation must not be negative, but is ", deviation);

  return draw(std::move(shape), DType::float32, state_,
              {.kind = Distribution::Kind::normal,
               .offset = static_cast<float>(mean),
               .scale = static_cast<float>(deviation)});
}

Tensor Generator::integers(Shape shape, int64_t low, int64_t high) {
  if (low >= high) fail("integers: the range [", low, ", ", high, ") is empty");

  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return draw(std::move(shape), DType::int64, state_,
              {.kind = Distribution::Kind::integers, .low = low, .range = range});
}

StateDict Generator::state_dict() const {
  return {.tensors = {{"seed_and_counter", state_.clone()}}, .per_rank = {"seed_and_counter"}};
}

void Generator::load_state_dict(const StateDict& state) {
  throw_mismatches("the generator", tensor_mismatches(state_dict(), state));
  state_.copy_(state.at("seed_and_counter"));
}

Generator& default_generator(Device device) {
  DefaultGenerators& generators = default_generators();
  const std::lock_guard lock(generators.mutex);
  return generators.by_device.try_emplace(device.index(), generators.seed, device).first->second;
}

void manual_seed(uint64_t seed) {
  DefaultGenerators& generators = default_generators();
  const std::lock_guard lock(generators.mutex);

  generators.seed = seed;
  for (auto& [index, generator] : generators.by_device)
    generator.seed(seed);
}

Tensor rand(Shape shape, TensorOptions options) {
  // Rounding to bfloat16 would turn the values nearest to 1 into 1.
  const double high = options.dtype == DType::bfloat16 ? 1 - 0x1p-9 : 1;
  return with_options("rand", default_generator(options.device).uniform(std::move(shape), 0, high), options);
}

Tensor randn(Shape shape, TensorOptions options) {
  return with_options("randn", default_generator(options.device).normal(std::move(shape)), options);
}

Tensor randint(int64_t low, int64_t high, Shape shape, Device device) {
  return default_generator(device).integers(std::move(shape), low, high);
}

}  // namespace tandem
