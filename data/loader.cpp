#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/data_wait.h>
#include <tandem/data/internal/feed.h>
#include <tandem/data/loader.h>

namespace tandem::detail {

struct LoaderImpl {
  data::Dataset dataset;
  data::LoaderOptions options;
  Schedule schedule;

  /// A restored state may bring a smaller one into `options`.
  int64_t given_budget = options.memory_budget;

  Place place = {};  ///< After the last batch that was handed out, however far the feed has read.
  double seconds_waited = 0;

  /// Made when the first batch is asked for, so that a loader which is then restored has read nothing.
  std::unique_ptr<Feed> feed = {};
};

}  // namespace tandem::detail

namespace tandem::data {

using namespace detail;

namespace {

Tensor scalar(int64_t value) {
  return tensor<int64_t>({value}).reshape({});
}

void check_entries(const StateDict& state, const StateDict& expected) {
  std::string missing;
  for (const auto& [name, current] : expected.tensors) {
    const auto found = state.tensors.find(name);
    if (found == state.tensors.end() || found->second.dtype() != DType::int64 || found->second.numel() != 1) {
      missing += text(missing.empty() ? "" : ", ", name);
    }
  }
  if (!missing.empty()) fail("loader: the state has no int64 number for ", missing);
}

/// The order of streamed rows depends on the budget, so a run keeps the one that it began with. Only between
/// epochs can it take a smaller one.
int64_t budget_to_resume_with(const LoaderImpl& loader, Place place, int64_t saved_budget) {
  const DatasetImpl& dataset = loader.dataset.impl();
  const int64_t own_budget = loader.given_budget;

  check_memory_budget(dataset, saved_budget);
  if (!is_streamed(dataset, saved_budget) && !is_streamed(dataset, own_budget)) return own_budget;

  if (saved_budget <= own_budget) return saved_budget;
  if (place.position == 0 || loader.schedule.ends_epoch(place)) return own_budget;

  fail("loader: the state is from the middle of an epoch that was shuffled with a memory budget of ",
       bytes_text(saved_budget), ", so ", bytes_text(own_budget), " cannot finish it");
}

}  // namespace

Loader::Loader(Dataset dataset, const LoaderOptions& options) {
  constexpr int most_workers = 256;

  if (const int workers = options.workers.value_or(0); workers < 0 || workers > most_workers) {
    fail("loader: workers is ", workers, ", but must be between 0 and ", most_workers);
  }
  check_memory_budget(dataset.impl(), options.memory_budget);

  Schedule schedule(dataset.size(), options);
  impl_ = std::make_unique<LoaderImpl>(LoaderImpl{std::move(dataset), options, std::move(schedule)});
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

Loader::Iterator Loader::begin() {
  return Iterator(*this);
}

Loader::Iterator& Loader::Iterator::operator++() {
  batch_.reset();  // first, so that another batch can have this one's memory
  batch_ = loader_.get("Loader::Iterator: its loader").next_of_epoch();
  return *this;
}

Batch Loader::next() {
  auto& [dataset, options, schedule, given_budget, place, seconds_waited, feed] = *impl_;

  if (backend(options.device).runtime.is_capturing()) {
    fail("cannot load a batch during capture on ", options.device, ": load it before the step");
  }

  if (!feed) {
    const DataWait wait(seconds_waited);
    feed = make_feed(dataset.impl(), options, schedule, place);
  }

  try {
    Batch batch = feed->take(seconds_waited);
    place = schedule.batch_after(place).end();
    return batch;
  } catch (...) {
    feed.reset();  // the next call tries the same batch again
    throw;
  }
}

std::optional<Batch> Loader::next_of_epoch() {
  if (!impl_->schedule.ends_epoch(impl_->place)) return next();

  impl_->place = {epoch() + 1, 0};
  return std::nullopt;
}

const Dataset& Loader::dataset() const {
  return impl_->dataset;
}

int64_t Loader::epoch() const {
  return impl_->place.epoch;
}

int64_t Loader::batches_per_epoch() const {
  return impl_->schedule.batches_per_epoch();
}

double Loader::seconds_waited() const {
  return impl_->seconds_waited;
}

StateDict Loader::state_dict() const {
  const LoaderOptions& options = impl_->options;

  return {.tensors = {{"samples", scalar(impl_->dataset.size())},
                      {"shuffle", scalar(options.shuffle)},
                      {"seed", scalar(static_cast<int64_t>(options.seed))},
                      {"memory_budget", scalar(options.memory_budget)},
                      {"epoch", scalar(impl_->place.epoch)},
                      {"position", scalar(impl_->place.position)}}};
}

void Loader::load_state_dict(const StateDict& state) {
  check_entries(state, state_dict());

  const auto saved = [&](const char* name) { return state.at(name).item<int64_t>(); };
  const int64_t samples = impl_->dataset.size();
  const Place place = {saved("epoch"), saved("position")};
  const bool shuffle = saved("shuffle") != 0;

  if (saved("samples") != samples) {
    fail("loader: the state is for ", saved("samples"), " samples, but the dataset has ", samples);
  }
  if (place.epoch < 0 || place.position < 0 || place.position > samples) {
    fail("loader: there is no position ", place.position, " in epoch ", place.epoch, " of ", samples,
         " samples");
  }

  LoaderOptions& options = impl_->options;
  if (shuffle) options.memory_budget = budget_to_resume_with(*impl_, place, saved("memory_budget"));
  options.shuffle = shuffle;
  options.seed = saved("seed");

  impl_->place = place;
  impl_->feed.reset();
}

}  // namespace tandem::data
