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
                const std::string& path) {
  StateDict state;
  if (model != nullptr) state = model->state_dict();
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
  const std::vector<int64_t> shown = words_to_show(vocabulary);
  const int64_t common = std::min(vocabulary.size(), common_words);

  std::vector<int64_t> wanted(common);
  std::iota(wanted.begin(), wanted.end(), 0);
  wanted.insert(wanted.end(), shown.begin(), shown.end());

  const auto [rows, ids] =
      models.words().fetch(world.rank() == 0 ? tensor(wanted, world.device()) : Tensor());
  if (world.rank() != 0) return;

  const Tensor vectors = embedding(ids, rows).to(Device::cpu());
  const Tensor directions = vectors / sqrt(sum(vectors * vectors, {1}, true) + 1e-12);

  std::puts("nearest neighbours:");
  for (int64_t place = common; const int64_t id : shown) {
    const Tensor cosines = matmul(directions.slice(0, 0, common), directions[place++]);

    std::string line = "  " + vocabulary.word(id) + ":";
    for (const int64_t other : nearest(cosines.to_vector(), id)) {
      line += " " + vocabulary.word(other);
    }
    std::puts(line.c_str());
  }
}

void save_models(const Layout& layout, const WordModels& models, const TextTask& task,
                 const std::string& folder) {
  if (layout.world.rank() == 0) std::filesystem::create_directories(folder);

  save_model(layout, models.cbow, models.words(), folder + "/cbow.safetensors");
  save_model(layout, models.classifier, models.words(), folder + "/classifier.safetensors");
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
