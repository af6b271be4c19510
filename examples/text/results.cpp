#include "results.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <numeric>

namespace tandem::examples {
namespace {

constexpr int64_t words_shown = 5;

/// Only these can be neighbours, since the vectors of rare words are still mostly noise.
constexpr int64_t common_words = 3000;

/// So that the search takes less memory than a step.
constexpr int64_t words_at_once = 250;

/// Everyday English words if the text has them, and otherwise some that are common in it.
std::vector<int64_t> words_to_show(const data::Vocabulary& vocabulary) {
  std::vector<int64_t> ids;
  for (const char* word : {"red", "king", "river", "music", "three"}) {
    if (const std::optional<int64_t> id = vocabulary.id(word)) ids.push_back(*id);
  }

  for (int64_t id = 1 + vocabulary.size() / 100; id < vocabulary.size() && std::ssize(ids) < words_shown;
       ++id) {
    if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.push_back(id);
  }
  return ids;
}

/// The ids, other than `id`, that have the highest cosines.
std::vector<int64_t> nearest(const std::vector<float>& cosines, int64_t id) {
  std::vector<int64_t> others(cosines.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, id);
  std::erase(others, data::Vocabulary::padding_id);

  const auto last = others.begin() + std::min(words_shown, std::ssize(others));
  std::partial_sort(others.begin(), last, others.end(),
                    [&](int64_t a, int64_t b) { return cosines[a] > cosines[b]; });
  return {others.begin(), last};
}

/// A rank outside the model's team still gives its rows of a word table that the world owns.
void save_model(const Layout& layout, const nn::Module* model, const dist::ShardedTable& words,
                const std::string& path, const std::map<std::string, std::string>& metadata = {}) {
  StateDict state;
  if (model != nullptr) state = model->state_dict();
  state.metadata.insert(metadata.begin(), metadata.end());
  if (model == nullptr && layout.share) state.tensors["words.weight"] = words.weight;

  dist::save(layout.world, state, path);
}

}  // namespace

void report_tables(const Layout& layout, const WordModels& models, Report& report) {
  const int64_t checksum = dist::checksum(layout.word_owners, models.words().parameters());

  report.set("tables", layout.sharded ? "sharded" : "replicated");
  report.set("table_checksums", layout.world.all_gather(tensor<int64_t>({checksum})).to_vector<int64_t>());
}

void print_neighbours(const dist::Group& world, const WordModels& models,
                      const data::Vocabulary& vocabulary) {
  const NoGrad no_grad;
  const auto directions_of = [&](const Tensor& words) {
    const auto [rows, ids] = models.words().fetch(words.to(world.device()));
    const Tensor vectors = embedding(ids, rows).to(Device::cpu());
    return vectors / sqrt(sum(vectors * vectors, {1}, true) + 1e-12);
  };

  const std::vector<int64_t> shown = words_to_show(vocabulary);
  const Tensor directions = directions_of(tensor(shown));

  const Tensor common = arange(std::min(vocabulary.size(), common_words));
  const Tensor cosines = empty({std::ssize(shown), common.size(0)});

  for (int64_t first = 0; first < common.size(0); first += words_at_once) {
    const int64_t end = std::min(first + words_at_once, common.size(0));
    cosines.slice(1, first, end)
        .copy_(matmul(directions, directions_of(common.slice(0, first, end)).transpose()));
  }
  if (world.rank() != 0) return;

  std::puts("nearest neighbours:");
  for (int64_t row = 0; const int64_t id : shown) {
    std::string line = "  " + vocabulary.word(id) + ":";
    for (const int64_t other : nearest(cosines[row++].to_vector(), id)) {
      line += " " + vocabulary.word(other);
    }
    std::puts(line.c_str());
  }
}

void save_word_vectors(const Layout& layout, const WordModels& models, const data::Vocabulary& vocabulary,
                       const std::string& path, const data::SaveVectorsOptions& options) {
  const bool has_rows =
      layout.word_owners.size() > 1 ? layout.share || layout.trains_cbow : layout.world.rank() == 0;
  if (has_rows) dist::save_vectors(path, vocabulary, models.words(), options);
}

void save_models(const Layout& layout, const WordModels& models, const TextTask& task,
                 const SharedEmbeddingSettings& settings) {
  const std::string& folder = settings.save;
  if (layout.world.rank() == 0) std::filesystem::create_directories(folder);

  // For --predict.
  std::map<std::string, std::string> reading;
  if (settings.task.text_words != TextTaskOptions().text_words)
    reading["text_words"] = std::to_string(settings.task.text_words);
  if (settings.weight == 0) reading["weight"] = std::to_string(0);

  save_model(layout, models.cbow, models.words(), folder + "/cbow.safetensors");
  save_model(layout, models.classifier, models.words(), folder + "/classifier.safetensors", reading);
  save_word_vectors(layout, models, task.vocabulary, folder + "/vectors.txt");
  if (layout.world.rank() != 0) return;

  std::string words = "<padding>\n";
  for (int64_t id = 1; id < task.vocabulary.size(); ++id) {
    words += task.vocabulary.word(id) + "\n";
  }
  write_file(folder + "/vocabulary.txt", words);

  std::string classes;
  for (const std::string& name : task.classes) {
    classes += name + "\n";
  }
  write_file(folder + "/classes.txt", classes);
}

}  // namespace tandem::examples
