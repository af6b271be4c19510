#include "first_weights.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include "models/pretrained/gpt2.h"

namespace tandem::examples {
namespace {

std::filesystem::path weights_at(const std::filesystem::path& path) {
  if (!is_directory(path)) return path;

  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (exists(path / name)) return path / name;
  }
  throw Error("--init: the folder " + path.string() + " has no model.safetensors");
}

/// The weights do not show the number of heads, but the config.json beside them does, if there is one.
void check_against_config(const std::filesystem::path& path, const GptOptions& options) {
  const auto config = nlohmann::json::parse(std::ifstream(path), nullptr, /*allow_exceptions=*/false);
  std::string flags;

  const auto compare = [&](const char* key, const std::string& flag, int64_t own) {
    if (!config.contains(key) || !config[key].is_number_integer()) return;

    const auto theirs = config[key].get<int64_t>();
    if (flag == "--context" ? own > theirs : own != theirs)
      flags += " " + flag + " " + std::to_string(theirs);
  };

  compare("n_layer", "--layers", options.layers);
  compare("n_embd", "--width", options.width);
  compare("n_head", "--heads", options.heads);
  compare("n_positions", "--context", options.context);
  compare("vocab_size", "--vocabulary", options.vocabulary);

  if (!flags.empty())
    throw Error("--init: " + path.string() + " describes another model; for that one, give" + flags);
}

/// A model of another size has a hundred mismatches.
std::string first_lines_of(const std::string& message) {
  std::istringstream lines(message);
  std::string kept;
  int count = 0;

  for (std::string line; std::getline(lines, line);) {
    if (++count <= 4) kept += "\n" + line;
  }
  return count > 4 ? kept + "\n  and " + std::to_string(count - 4) + " more" : kept;
}

}  // namespace

void load_first_weights(Gpt& model, const std::string& path) {
  const std::filesystem::path weights = weights_at(path);
  const GptOptions& options = model.options();
  check_against_config(weights.parent_path() / "config.json", options);

  try {
    load_gpt2(model, weights);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw Error("--init: cannot load " + weights.string() + " as a GPT-2 with --layers " +
                std::to_string(options.layers) + " --width " + std::to_string(options.width) + " --context " +
                std::to_string(options.context) + " --vocabulary " + std::to_string(options.vocabulary) +
                ":" + first_lines_of(error.what()));
  }
}

}  // namespace tandem::examples
