#include "predict.h"

#include <algorithm>
#include <cstdio>

#include "models/word_models.h"
#include "task.h"

namespace tandem::examples {
namespace {

/// Of a file in fastText's form, whose labels are no part of its texts.
std::string without_marked_labels(std::string_view line) {
  std::string text(1, ' ');
  text += line;
  std::ranges::replace(text, '\t', ' ');

  for (size_t at = text.find(" __label__"); at != std::string::npos; at = text.find(" __label__", at)) {
    const size_t end = std::min(text.find(' ', at + 1), text.size());
    std::fill(text.begin() + at, text.begin() + end, ' ');
  }
  return text;
}

Classifier load_classifier(const std::string& folder, const StateDict& state, const WordSizes& sizes,
                           Device device) {
  Classifier classifier(Layout(dist::Group(device), {}, 0), sizes);

  try {
    classifier.load_state_dict({.tensors = state.tensors});
  } catch (const Error& error) {
    throw Error(folder +
                ": classifier.safetensors does not fit vocabulary.txt and classes.txt: " + error.what());
  }
  classifier.to(device);
  return classifier;
}

}  // namespace

void predict_labels(const std::string& folder, const std::string& path, Device device) {
  constexpr size_t texts_at_once = 1024;

  const data::Vocabulary vocabulary = data::Vocabulary::load(folder + "/vocabulary.txt");
  const std::vector<std::string> classes = data::read_lines(folder + "/classes.txt");
  const StateDict state = load(folder + "/classifier.safetensors");
  if (state.metadata.contains("weight"))
    throw Error(folder + ": its classifier has not been trained, since --weight was 0");

  const Classifier classifier = load_classifier(
      folder, state, {vocabulary.size(), state.at("words.weight").size(-1), std::ssize(classes)}, device);
  const size_t text_words = state.metadata.contains("text_words")
                                ? std::stoul(state.metadata.at("text_words"))
                                : TextTaskOptions().text_words;

  const NoGrad no_grad;
  std::vector<int64_t> ids, offsets;

  const auto print_labels = [&] {
    const Bags texts = {tensor(ids, device), tensor(offsets, device)};
    const Tensor shares = softmax(classifier(texts, classifier.words.fetch(texts.ids)), 1);

    const std::vector<int64_t> labels = argmax(shares, 1).to_vector<int64_t>();
    for (size_t row = 0; const float share : amax(shares, {1}).to_vector()) {
      std::printf("%s\t%.6f\n", classes[labels[row++]].c_str(), share);
    }
    ids.clear();
    offsets.clear();
  };

  data::for_each_line(path, [&](std::string_view line) {
    std::vector<int64_t> words = vocabulary.encode(without_marked_labels(line));
    if (text_words > 0) words.resize(std::min(words.size(), text_words));

    offsets.push_back(std::ssize(ids));
    ids.insert(ids.end(), words.begin(), words.end());
    if (offsets.size() == texts_at_once) print_labels();
  });
  if (!offsets.empty()) print_labels();
}

}  // namespace tandem::examples
