#include "sample.h"

#include <algorithm>

#include "text/bytes.h"

namespace tandem::examples {

std::string sample(const dist::Pipeline& pipeline, const Gpt& model, const LanguageModelSettings& settings) {
  constexpr double temperature = 0.8;
  const int64_t choices = settings.reads_bytes() ? 256 : settings.model.vocabulary;

  // GPT-2's last token stands between documents.
  std::vector<int32_t> ids = {settings.reads_bytes() ? '\n' : static_cast<int32_t>(choices - 1)};
  Generator generator(settings.seed);

  const auto forward = [&](const Tensor& input) {
    const Tensor states = model.hidden(input);
    return pipeline.stage() == pipeline.stages() - 1 ? model.head(states.select(1, -1)) : states;
  };

  while (std::ssize(ids) <= settings.sample) {
    const std::vector<int32_t> recent(ids.end() - std::min(std::ssize(ids), settings.model.context),
                                      ids.end());
    const Tensor input = tensor(recent, pipeline.replicas().device()).unsqueeze(0);
    const Tensor logits =
        pipeline.forward({.forward = forward}, input)[0].slice(0, 0, choices).to(Device::cpu());

    // The largest after adding Gumbel noise is a draw from the softmax.
    const Tensor noise = -log(-log(generator.uniform(logits.shape())));
    ids.push_back(argmax(logits.to(DType::float32) / temperature + noise).item<int32_t>());
  }

  if (settings.reads_bytes()) return printable(std::string(ids.begin() + 1, ids.end()));

  std::string text;
  for (size_t i = 1; i < ids.size(); ++i) {
    text.append(i > 1 ? " " : "").append(std::to_string(ids[i]));
  }
  return text;
}

}  // namespace tandem::examples
