#include "checkpoints.h"

#include <cstdio>

#include "activity.h"

namespace tandem::examples {
namespace {

/// The loaders' samples are made from the files that these flags name, and change with them.
std::vector<std::string> names_that_may_change(const CommonSettings& settings) {
  std::vector<std::string> names = settings.may_change;

  for (const char* flag :
       {"data", "text", "tokens", "labelled", "labels", "window", "subsample", "text_words"}) {
    if (settings.lets_change(flag))
      names.insert(names.end(), {"world/data", "world/contexts", "world/texts"});
  }
  return names;
}

/// A checkpoint restores these, so a command that resumes need not repeat their flags.
void keep_saved_options(const CommonSettings& settings, bool warns, dist::Fingerprints& own) {
  const dist::Fingerprints saved =
      dist::load_fingerprints(settings.checkpoint).value_or(dist::Fingerprints());

  for (const char* name : {"lr", "eps", "momentum", "weight_decay", "shuffle"}) {
    if (!own.contains(name) || !saved.contains(name) || own[name] == saved.at(name) ||
        settings.lets_change(name))
      continue;

    if (warns) {
      std::fprintf(stderr, "warning: %s stays at the checkpoint's %s; for %s, use --may-change %s\n", name,
                   saved.at(name).c_str(), own[name].c_str(), name);
    }
    own[name] = saved.at(name);
  }
}

/// The library's advice names its option, which here is a flag.
bool resume_or_advise(dist::Checkpoint& checkpoint) {
  constexpr std::string_view option = "the checkpoint's may_change:";

  try {
    return checkpoint.resume();
  } catch (const Error& error) {
    std::string message = error.what();
    if (message.find(option) == std::string::npos) throw;

    for (size_t at = message.find(option); at != std::string::npos; at = message.find(option)) {
      message.replace(at, option.size(), "--may-change");
    }
    throw Error(message);
  }
}

}  // namespace

Checkpoints::Checkpoints(const dist::Group& world, const CommonSettings& settings)
    : settings_(settings), speaks_(world.rank() == 0) {
  if (settings_.checkpoint.empty()) return;

  checkpoint_ = dist::Checkpoint(settings_.checkpoint, world,
                                 {.every = settings.checkpoint_every,
                                  .handle_signals = true,
                                  .may_change = names_that_may_change(settings)});
}

void Checkpoints::track(const dist::Group& group, const std::vector<dist::Checkpoint::Item>& items) {
  if (checkpoint_) checkpoint_->track(group, items);
}

void Checkpoints::resume(const std::function<dist::Fingerprints()>& fingerprints) {
  if (!checkpoint_) return;
  activity = "resuming";

  dist::Fingerprints own = fingerprints();
  keep_saved_options(settings_, speaks_, own);

  for (const auto& [name, value] : own) {
    checkpoint_->record(name, value);
  }

  const char* start = resume_or_advise(*checkpoint_) ? "resuming from" : "starting at";
  steps_ = checkpoint_->steps();
  if (speaks_)
    std::fprintf(stderr, "%s step %ld, with checkpoints in %s\n", start, steps_,
                 settings_.checkpoint.c_str());
}

void Checkpoints::step() {
  ++steps_;
  if (!checkpoint_ || !checkpoint_->step().stop_requested) return;

  if (speaks_) std::fprintf(stderr, "\nstopped and saved at step %ld; the same command resumes\n", steps_);
  throw Stopped{steps_};
}

void Checkpoints::finish() {
  if (checkpoint_) checkpoint_->save();
  checkpoint_.reset();  // so that Ctrl-C can end what follows training
}

}  // namespace tandem::examples
