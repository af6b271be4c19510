#include "progress.h"

#include <chrono>
#include <cmath>
#include <cstdio>
#include <utility>

#include <unistd.h>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>

#include "activity.h"

namespace tandem::examples {
namespace {

/// TensorBoard shows no more of a curve.
constexpr int64_t most_points = 1000;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class... Values>
std::string formatted(const char* format, Values... values) {
  char text[64];
  std::snprintf(text, sizeof text, format, values...);
  return text;
}

}  // namespace

LossCurve::LossCurve(Report& report, std::string name, dist::Group group, int64_t last_step, bool is_on)
    : report_(report), name_(std::move(name)), group_(std::move(group)), last_step_(last_step) {
  if (is_on) values_ = empty({most_points}, {.device = group_.device()});
}

void LossCurve::add(const Tensor& loss, int64_t count, int64_t step) {
  const int64_t stride = std::max<int64_t>((last_step_ + most_points - 1) / most_points, 1);
  if (!values_.defined() || (step % stride != 0 && step != last_step_)) return;

  if (std::ssize(steps_) == most_points) flush();
  values_[std::ssize(steps_)].copy_(loss.detach().reshape({}));
  counts_.push_back(count);
  steps_.push_back(step);
}

void LossCurve::flush() {
  if (steps_.empty()) return;

  const Tensor counts = tensor(counts_);
  const Tensor sums = values_.slice(0, 0, std::ssize(steps_)).to(Device::cpu()) * counts;
  group_.all_reduce(counts);
  group_.all_reduce(sums);

  for (int64_t point = 0; point < std::ssize(steps_); ++point) {
    if (const double count = counts[point].item(); count > 0)
      report_.plot(name_, sums[point].item() / count, steps_[point]);
  }
  counts_.clear();
  steps_.clear();
}

Progress::Progress(const dist::Group& world, const dist::Group& team, Report& report, int64_t steps,
                   int64_t first_step)
    : report_(report),
      steps_(steps),
      first_step_(first_step),
      step_(first_step),
      shows_(world.rank() == 0),
      on_terminal_(isatty(STDERR_FILENO)),
      is_simulated_(device_name(world.device()).ends_with("(simulated)")),
      curve_(report, "loss", dist::Group(world.device()), steps, report.is_plotting()),
      monitor_(world, team),
      start_(now()) {
  activity = "training";
}

void Progress::advance(const Tensor& loss, int64_t samples) {
  monitor_.step(samples);
  curve_.add(loss, 1, ++step_);

  if (shows_ && now() - start_ >= last_shown_ + (on_terminal_ ? 0.2 : 2)) show_loss(loss);
}

void Progress::note(const std::string& line) const {
  if (shows_)
    std::fprintf(stderr, "%sstep %ld/%ld  %s\n", on_terminal_ ? "\r\033[K" : "", step_, steps_, line.c_str());
}

void Progress::show_loss(const Tensor& loss) {
  const double value = loss.item();
  curve_.flush();

  last_shown_ = now() - start_;
  const long left = std::lround(last_shown_ / (step_ - first_step_) * std::max<int64_t>(steps_ - step_, 0));

  std::string ending = formatted("%ld:%02ld left", left / 60, left % 60) + formatted("  loss %.4g", value);

  const bool warns = !std::isfinite(value) && !std::exchange(has_warned_, true);
  if (warns) ending += "\nwarning: the loss is not finite; check the data, or lower the learning rate";
  show(last_shown_, warns || !on_terminal_ ? ending + "\n" : ending);
}

double Progress::finish() {
  const dist::Summary summary = monitor_.summary();
  const double seconds = summary.simulated ? now() - start_ : summary.seconds;
  curve_.flush();

  report_.set("steps", step_);
  report_.set("steps_per_second", summary.steps / seconds);
  report_.set_summary(summary);

  if (shows_) show(seconds, formatted("0:00 left  took %.2f s\n", seconds) + to_string(summary));
  activity = "saving and evaluating";
  return seconds;
}

void Progress::show(double seconds, const std::string& ending) const {
  constexpr int64_t width = 20;

  std::string start = "step";
  if (on_terminal_) {
    const int64_t filled = step_ < steps_ ? static_cast<double>(step_) / steps_ * width : width;
    start = "\r\033[K[" + std::string(filled, '#') + std::string(width - filled, '.') + "]";
  }

  const double steps_per_second = (step_ - first_step_) / seconds;
  std::string rate = is_simulated_ ? "simulated" : formatted("%.1f steps/s", steps_per_second);

  const std::string more = describe_rate_ ? describe_rate_(steps_per_second) : "";
  if (!more.empty()) rate += "  " + more;
  std::fprintf(stderr, "%s %ld/%ld  %s  %s", start.c_str(), step_, steps_, rate.c_str(), ending.c_str());
}

}  // namespace tandem::examples
