#include "fingerprints.h"

#include <charconv>

#include <tandem/data/fingerprint.h>

namespace tandem::examples {
namespace {

/// The shortest that reads back as the same number.
template <class Number>
std::string decimal(Number number) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number).ptr};
}

}  // namespace

dist::Fingerprints fingerprints_of(const AutoencoderSettings& settings) {
  dist::Fingerprints all = {{"seed", decimal(settings.seed)},
                            {"shuffle", settings.shuffle ? "yes" : "no"},
                            {"lr", decimal(settings.lr)},
                            {"weight_decay", decimal(settings.weight_decay)}};

  if (settings.optimizer == "sgd") all["momentum"] = decimal(settings.momentum);
  return all;
}

dist::Fingerprints fingerprints_of(const ClickModelSettings& settings) {
  return {{"seed", decimal(settings.seed)}, {"lr", decimal(settings.lr)}, {"eps", decimal(settings.eps)}};
}

// Epochs are counted in steps here, so another batch would make more or fewer of them.
dist::Fingerprints fingerprints_of(const ImageClassifierSettings& settings) {
  return {{"seed", decimal(settings.seed)}, {"lr", decimal(settings.lr)}, {"batch", decimal(settings.batch)}};
}

dist::Fingerprints fingerprints_of(const LanguageModelSettings& settings, const Sequences& sequences) {
  const std::string source = data::fingerprint(sequences.source);

  return {{"seed", decimal(settings.seed)},
          {"lr", decimal(settings.lr)},
          {"heads", decimal(settings.model.heads)},
          {"model", settings.model_name},
          {"text", settings.reads_bytes() ? source : "none"},
          {"tokens", settings.reads_bytes() ? "none" : source}};
}

dist::Fingerprints fingerprints_of(const SharedEmbeddingSettings& settings, const TextTask& task) {
  const std::string lr = decimal(settings.lr) + " and " + decimal(settings.classifier_lr);

  return {{"seed", decimal(settings.seed)},
          {"lr", lr},
          {"decay", settings.decays ? "from " + lr : "none"},
          {"weight", decimal(settings.weight)},
          {"window", decimal(settings.task.contexts.window)},
          {"subsample", decimal(settings.task.contexts.subsample)},
          {"text_words", decimal(settings.task.text_words)},
          {"labelled", task.labels.fingerprint},
          {"labels", settings.task.labels > 0 ? decimal(settings.task.labels) : "all"},
          {"held_out", to_string(task.labels.holding_out)},
          {"text", task.text_fingerprint},
          {"vocabulary", data::fingerprint(task.vocabulary)},
          {"classes", data::fingerprint(task.classes)}};
}

}  // namespace tandem::examples
