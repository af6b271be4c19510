#include <algorithm>
#include <limits>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/random.h>
#include <tandem/nn/dropout.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

thread_local SampleKeys* innermost_keys = nullptr;

Tensor random_keys(Shape shape, Device device) {
  return randint(0, std::numeric_limits<int64_t>::max(), std::move(shape), device);
}

double checked_probability(double probability) {
  if (!(probability >= 0 && probability <= 1))
    fail("dropout: the probability must be from 0 to 1, but is ", probability);
  return probability;
}

}  // namespace

/// Chooses the keys and the stream from which a layer draws its mask.
struct detail::DropoutPlanner {
  static Dropout plan(const Tensor& x, float probability, uint64_t layer) {
    const int64_t rows = x.dim() > 0 ? x.size(0) : 1;
    if (!innermost_keys) return {random_keys({rows}, x.device()), layer, probability};

    const Tensor& keys = innermost_keys->keys_;
    check_same_device("dropout", x, keys);

    if (keys.numel() == 0 ? rows > 0 : rows % keys.numel() != 0)
      fail("dropout: input ", x.shape(), " does not divide among the ", keys.numel(),
           " samples of SampleKeys");

    // A layer that is called again gets another mask.
    PooledVector<uint64_t>& called = innermost_keys->layers_called_;
    called.push_back(layer);
    return {keys, layer + std::count(called.begin(), called.end(), layer), probability};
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

Tensor dropout_in_layer(const Tensor& x, double probability, uint64_t layer) {
  check_floating("dropout", "input", x);
  if (probability == 0) return x;

  const Dropout plan = DropoutPlanner::plan(x, static_cast<float>(probability), layer);
  return record("dropout", dropped(x, plan), {x},
                [plan = plan, keys = Saved(plan.keys)](Backward& pass) mutable {
                  plan.keys = *keys;
                  pass.give(0, dropped(pass.grad(), plan));
                });
}

}  // namespace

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
  return dropout_in_layer(x, checked_probability(probability), 0);
}

// The identity is drawn as first weights are, so ranks and runs that are seeded alike agree on it.
nn::Dropout::Dropout(double probability)
    : probability_(checked_probability(probability)),
      identity_(random_keys({}, Device::cpu()).item<int64_t>()) {}

Tensor nn::Dropout::operator()(const Tensor& x) const {
  return is_training() ? dropout_in_layer(x, probability_, identity_) : x;
}

}  // namespace tandem
