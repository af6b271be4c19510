#include <algorithm>
#include <bit>
#include <functional>

#include <tandem/core/factories.h>
#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/launch/ranks_text.h>
#include <tandem/distributed/parallel/sync/update_check.h>

namespace tandem::detail {
namespace {

constexpr const char* comparing_call = "comparing the ranks' updates";

constexpr int64_t steps_between = 4;

/// For what no host can know of, such as a write through a pointer.
constexpr int64_t steps_between_samples = 256;

/// The first step checks the initial values, and the second is the first to follow an update.
bool compares_in(int64_t step) {
  return step == 1 || step % steps_between == 2;
}

uint64_t hash_of(const Treatment& treatment) {
  Hash hash;
  for (const auto& [step, action, number] : treatment.entries) {
    hash.add(step);
    hash.add(action->hash);
    hash.add(std::bit_cast<uint64_t>(number + 0.0));  // not -0
  }
  return hash.value();
}

std::string text_of(const Treatment& treatment, int64_t of_step) {
  std::string actions;
  for (const auto& [step, action, number] : treatment.entries) {
    if (step != of_step) continue;
    actions += text(actions.empty() ? "" : ", ", action->text);
    if (action->number) actions += text(" with ", action->number, " ", number);
  }
  return actions.empty() ? "no update" : actions;
}

/// The places at which the ranks' lists differ.
PooledVector<size_t> places_of_difference(const dist::Group& group, const PooledVector<uint64_t>& mine) {
  PooledVector<uint64_t> all(mine.size() * group.size());
  group.impl().all_gather_bytes(comparing_call, all.data(), mine.data(), mine.size() * sizeof(uint64_t));

  PooledVector<size_t> places;
  for (size_t place = 0; place < mine.size(); ++place) {
    bool differs = false;
    for (size_t at = place; at < all.size(); at += mine.size()) {
      differs |= all[at] != mine[place];
    }
    if (differs) places.push_back(place);
  }
  return places;
}

std::string and_others(size_t all) {
  return all > 1 ? text(" (and ", all - 1, " more)") : "";
}

}  // namespace

/// What a rank tells the others. More follows only if these call for it.
struct UpdateCheck::Report {
  uint64_t treatments = 0;
  uint64_t windows = 0;
  uint32_t has_windows = 0;
  uint32_t has_doubt = 0;
};

UpdateCheck::UpdateCheck(dist::Group holders)
    : holders_(std::move(holders)), download_(backend(holders_.device()).runtime.make_download()) {}

void UpdateCheck::Watched::count_window(int64_t length) {
  using enum Treatment::Doubt;
  const int64_t elements = named.tensor.numel();

  next_window = (next_window + length) % elements;
  compared_in_doubt = treatment->doubt == all_windows ? compared_in_doubt + length : 0;

  if (treatment->doubt != one_window && compared_in_doubt < elements) return;
  treatment->doubt = none;
  compared_in_doubt = 0;
}

void UpdateCheck::add(const NamedTensor& parameter) {
  const auto treatment = std::make_shared<Treatment>(Treatment{.step = steps_});

  leaf_of(parameter.tensor)->placement().treatment = treatment;
  parameters_.push_back({parameter, treatment});
}

void UpdateCheck::step() {
  ++steps_;

  for (Watched& parameter : parameters_) {
    const uint64_t edits = parameter.named.tensor.impl().storage->edits();
    const bool was_edited = std::exchange(parameter.edits, edits).value_or(edits) != edits;

    // For good, since a replay repeats an edit and tells the host nothing.
    if (was_edited) parameter.treatment->raise(Treatment::Doubt::always);
    if (steps_ % steps_between_samples == 0) parameter.treatment->raise(Treatment::Doubt::one_window);

    // Gathering the slices would blend what the ranks wrote, and leave their values equal.
    static const auto editing = std::make_shared<const Action>("a write by hand to it or to its bucket");
    const Tensor& tensor = parameter.named.tensor;
    if (was_edited && leaf_of(tensor)->placement().slice() && !sharded_storage(tensor))
      parameter.treatment->note(editing);

    parameter.treatment->step = steps_;
  }

  if (collected_.defined()) download_windows();
  if (!compares_in(steps_) && windows_.empty()) return;

  const Report mine = report();
  PooledVector<Report> all(holders_.size());
  holders_.impl().all_gather_bytes(comparing_call, all.data(), &mine, sizeof mine);

  const auto agree_on = [&](auto field) {
    return std::ranges::count(all, mine.*field, field) == std::ssize(all);
  };
  const bool windows_have_arrived = std::ranges::all_of(all, &Report::has_windows);

  const std::string finding = !agree_on(&Report::treatments)                        ? differing_treatments()
                              : windows_have_arrived && !agree_on(&Report::windows) ? differing_windows()
                                                                                    : "";
  for (const Watched& parameter : parameters_) {
    parameter.treatment->entries.clear();
  }
  if (windows_have_arrived) windows_.clear();

  if (!finding.empty()) fail("GradientSync: the ranks of '", holders_.name(), "' ", finding);
  if (compares_in(steps_) && windows_.empty() && std::ranges::any_of(all, &Report::has_doubt))
    choose_windows();
}

UpdateCheck::Report UpdateCheck::report() {
  Report report;
  Hash treatments;

  for (const Watched& parameter : parameters_) {
    treatments.add(hash_of(*parameter.treatment));
    report.has_doubt |= is_in_doubt(parameter);
  }
  report.treatments = treatments.value();

  const Tensor values = windows_.empty() ? Tensor() : download_->values();
  if (!values.defined()) return report;

  Hash windows;
  for (const uint64_t hash : window_hashes(values)) {
    windows.add(hash);
  }
  report.windows = windows.value();
  report.has_windows = true;
  return report;
}

/// The owners of a sharded table or parameter have no values in common.
bool UpdateCheck::is_in_doubt(const Watched& parameter) {
  const Tensor& tensor = parameter.named.tensor;
  return parameter.treatment->doubt != Treatment::Doubt::none && !owned_rows(tensor) &&
         !sharded_storage(tensor) && tensor.numel() > 0;
}

void UpdateCheck::choose_windows() {
  PooledVector<uint8_t> doubts;
  for (const Watched& parameter : parameters_) {
    doubts.push_back(is_in_doubt(parameter));
  }
  holders_.impl().combine_numbers(comparing_call, doubts, std::bit_or());

  constexpr int64_t all_elements = 1 << 16;
  const int64_t length = std::max<int64_t>(all_elements / std::ranges::count(doubts, 1), 64);
  collected_ = empty({length * std::ranges::count(doubts, 1)}, {.device = holders_.device()});
  int64_t filled = 0;

  for (size_t index = 0; index < parameters_.size(); ++index) {
    if (doubts[index] == 0) continue;

    Watched& parameter = parameters_[index];
    const Tensor elements = parameter.named.tensor.detach().reshape({-1});
    const Tensor window = elements.slice(0, parameter.next_window, parameter.next_window + length);

    windows_.push_back({index, window.numel()});
    parameter.treatment->wanted_copy = {collected_.slice(0, filled, filled + window.numel()), window};
    filled += window.numel();
    parameter.count_window(window.numel());
  }
  collected_ = collected_.slice(0, 0, filled);
}

/// Copies those that no optimizer has, as when the step is a replay.
void UpdateCheck::download_windows() {
  PooledVector<TensorCopy> copies;
  for (const Window& window : windows_) {
    const auto copy = std::exchange(parameters_[window.parameter].treatment->wanted_copy, std::nullopt);
    if (copy) copies.push_back(*copy);
  }

  if (!copies.empty()) backend(collected_).elementwise.copy_all(copies);
  download_->start(std::exchange(collected_, {}));
}

PooledVector<uint64_t> UpdateCheck::window_hashes(const Tensor& values) const {
  PooledVector<uint64_t> hashes;
  const auto* next = static_cast<const char*>(values.raw_data());

  for (const Window& window : windows_) {
    const std::string_view bytes(next, window.length * sizeof(float));
    hashes.push_back(std::hash<std::string_view>()(bytes));
    next += bytes.size();
  }
  return hashes;
}

std::string UpdateCheck::differing_treatments() const {
  PooledVector<uint64_t> hashes;
  for (const Watched& parameter : parameters_) {
    hashes.push_back(hash_of(*parameter.treatment));
  }

  const PooledVector<size_t> differing = places_of_difference(holders_, hashes);
  const Watched& first = parameters_[differing.front()];

  for (int64_t step = std::max<int64_t>(steps_ - steps_between, 0);; ++step) {
    const std::vector<std::string> all =
        holders_.impl().all_gather_text(comparing_call, text_of(*first.treatment, step));
    if (step < steps_ && std::ranges::count(all, all.front()) == holders_.size()) continue;

    return text("update '", first.named.name, "'", and_others(differing.size()),
                " differently. After backward number ", step, ", ",
                texts_by_rank(holders_.impl().team().ranks, all),
                ". All holders of a parameter must treat it alike; ",
                "to schedule only a team's own, give them a group of the optimizer, and name it in the "
                "Schedule's options");
  }
}

std::string UpdateCheck::differing_windows() const {
  const PooledVector<size_t> differing = places_of_difference(holders_, window_hashes(download_->values()));

  return text("hold different values of '", parameters_[windows_[differing.front()].parameter].named.name,
              "'", and_others(differing.size()),
              ". They have written to it or its gradient differently, clipped it beside ",
              "different gradients (use GradientSync::clip_grad_norm), or have different optimizer state");
}

}  // namespace tandem::detail
