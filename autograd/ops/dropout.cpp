// Dropout and noise, which are drawn for each sample.

#include <algorithm>
#include <limits>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/dropout.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/autograd/sampling.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/own_rank.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

thread_local SampleKeys* innermost_keys = nullptr;

Tensor random_keys(Shape shape, Device device) {
  return randint(0, std::numeric_limits<int64_t>::max(), std::move(shape), device);
}

}  // namespace

/// Chooses the keys and the stream from which a layer draws.
struct detail::SamplePlanner {
  static SampleStreams plan(const char* op, const Tensor& x, uint64_t layer) {
    const auto [keys, stream] = Journal::once("dropout or noise", [&] { return choose(op, x, layer); });
    return {keys, stream};
  }

  static Journal::Note choose(const char* op, const Tensor& x, uint64_t layer) {
    const int64_t rows = x.dim() > 0 ? x.size(0) : 1;
    if (!innermost_keys) return {random_keys({rows}, x.device()), layer};

    const Tensor& keys = innermost_keys->keys_;
    check_same_device(op, x, keys);

    if (keys.numel() == 0 ? rows > 0 : rows % keys.numel() != 0)
      fail(op, ": input ", x.shape(), " does not divide among the ", keys.numel(), " samples of SampleKeys");

    // A layer that is called again gets another mask.
    PooledVector<uint64_t>& called = innermost_keys->layers_called_;
    called.push_back(layer);
    return {keys, layer + std::count(called.begin(), called.end(), layer)};
  }
};

namespace {

/// Images are always walked with their channels last, so that a mask does not depend on strides.
Tensor dropped(const Tensor& x, const Dropout& plan) {
  const bool are_images = x.dim() == 4;
  const Tensor in = are_images ? channels_last(x, x.dtype()) : x.detach().contiguous();
  const Tensor out = empty(in.shape(), in.options());

  if (in.numel() > 0) backend(in).random.drop(out, in, plan);
  return are_images ? channels_first(out) : out;
}

Tensor noise_like(const char* op, const Tensor& x, bool is_normal) {
  check_floating(op, "input", x);

  // Far from the streams of `dropout`, which count up from 0.
  const uint64_t layer = uint64_t{1} << 63 | static_cast<uint64_t>(innermost_keys ? 0 : own_rank.load())
                                                 << 32;

  // Without samples' keys, one for all: ranks with unequal batches then keep their generators in step.
  const SampleStreams streams = SamplePlanner::plan(op, innermost_keys ? x : x.detach().unsqueeze(0), layer);

  const Tensor noise = empty(x.shape(), {.device = x.device()});
  if (noise.numel() > 0) backend(x).random.draw_for_samples(noise, streams, is_normal);

  // Rounding to bfloat16 would turn the values nearest to 1 into 1.
  return (is_normal || x.dtype() == DType::float32 ? noise : minimum(noise, 1 - 0x1p-8)).to(x.dtype());
}

}  // namespace

uint64_t detail::draw_layer_identity() {
  return random_keys({}, Device::cpu()).item<int64_t>();
}

double detail::checked_probability(const char* op, double probability) {
  if (!(probability >= 0 && probability <= 1))
    fail(op, ": the probability must be from 0 to 1, but is ", probability);
  return probability;
}

Dropout detail::plan_dropout(const char* op, const Tensor& x, double probability, uint64_t layer) {
  if (checked_probability(op, probability) == 0) return {};
  return {SamplePlanner::plan(op, x, layer), static_cast<float>(probability)};
}

Tensor detail::dropout_in_layer(const Tensor& x, double probability, uint64_t layer) {
  check_floating("dropout", "input", x);
  if (probability == 0) return x;

  const Dropout plan = plan_dropout("dropout", x, probability, layer);
  return record("dropout", dropped(x, plan), {x},
                [plan = plan, keys = Saved(plan.keys)](Backward& pass) mutable {
                  plan.keys = *keys;
                  pass.give(0, dropped(pass.grad(), plan));
                });
}

SampleKeys::SampleKeys(const Tensor& keys) : keys_(keys.contiguous()), outer_(innermost_keys) {
  if (keys.dtype() != DType::int64 || keys.dim() != 1)
    fail("SampleKeys: keys ", keys.shape(), " of ", keys.dtype(), " are not int64 [samples]");

  innermost_keys = this;
}

SampleKeys::~SampleKeys() {
  // One that is held in a pointer or an optional may end before those within it.
  SampleKeys** link = &innermost_keys;
  while (*link != nullptr && *link != this) {
    link = &(*link)->outer_;
  }
  if (*link != nullptr) *link = outer_;
}

Tensor dropout(const Tensor& x, double probability) {
  return dropout_in_layer(x, probability, 0);
}

Tensor randn_like(const Tensor& x) {
  return noise_like("randn_like", x, /*is_normal=*/true);
}

Tensor rand_like(const Tensor& x) {
  return noise_like("rand_like", x, /*is_normal=*/false);
}

}  // namespace tandem
