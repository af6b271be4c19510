#pragma once

#include "images/image_sets.h"
#include "models/dlrm.h"
#include "models/gpt.h"
#include "plumbing/program.h"
#include "text/layout.h"
#include "text/task.h"

// What each program can be told, with its defaults. flags.cpp has the flag for each field.
namespace tandem::examples {

struct AutoencoderSettings : CommonSettings {
  std::string data;
  int64_t hidden = 10;
  std::string optimizer = "sgd";
  double lr = 0.01;
  double momentum = 0.9;
  double weight_decay = 0;
  int64_t batch = 64;
  int64_t epochs = 10;
  bool shuffle = true;
  std::string init;
  std::string save;
  data::TableOptions table;

  bool ignores_momentum = false;  ///< It was given for an optimizer that has none.
};

struct ClickModelSettings : CommonSettings {
  std::string data;
  data::TableOptions table;
  DlrmOptions model;
  int64_t epochs = 3;
  int64_t batch = 256;
  double lr = 0.05;
  double eps = 0.1;  ///< So large that rare ids move little, or a second epoch would learn them by heart.
  std::string save;
};

/// The defaults are those of the small model.
struct ImageClassifierSettings : CommonSettings {
  std::string data = fashion_mnist;
  std::string model = "small";
  int64_t epochs = 2;
  int64_t batch = 128;
  double lr = 0.001;
  std::string save;

  bool is_small() const { return model == "small"; }
};

/// The defaults are those of the small model.
struct LanguageModelSettings : CommonSettings {
  std::string text;
  std::string tokens;
  int64_t held_out = 256;  ///< Sequences of the tokens.
  std::string model_name = "small";
  GptOptions model;
  std::string init;
  int64_t stages = 1;
  int64_t micro_batches = 1;
  bool shard_optimizer = false;
  bool shard_parameters = false;
  std::string optimizer = "adamw";
  double lr = 0.002;
  int64_t batch = 32;
  int64_t steps = 300;
  int64_t sample = 200;

  bool reads_bytes() const { return tokens.empty(); }
};

struct SharedEmbeddingSettings : CommonSettings {
  TextTaskOptions task;
  LayoutOptions layout;
  double lr = 0.01;
  double classifier_lr = 0.002;  ///< Of its layers.
  bool decays = false;
  double weight = 1;  ///< Of the classifier's loss.
  int64_t steps = 2000;
  std::optional<int64_t> epochs;  ///< Over CBOW's contexts, in place of the steps.
  int64_t width = 64;
  int64_t batch = 1024;
  int64_t classifier_batch = 256;
  std::string init_vectors;
  std::string save;
  std::string load, predict;

  /// A rank may have the data of both models.
  int64_t memory_per_model() const { return memory_budget() / 2; }

  /// For one model's loader. All of the team's ranks call it.
  data::LoaderOptions loading(const dist::Group& team, int64_t batch_size) const {
    return {.batch_size = batch_size,
            .seed = seed,
            .shard = shard(team),
            .device = team.device(),
            .memory_budget = memory_per_model()};
  }
};

// These end the program with status 0 after `--help`, and with status 2 after a bad command line.

AutoencoderSettings autoencoder_settings(int argc, char** argv);
ClickModelSettings click_model_settings(int argc, char** argv);
ImageClassifierSettings image_classifier_settings(int argc, char** argv);
LanguageModelSettings language_model_settings(int argc, char** argv);
SharedEmbeddingSettings shared_embedding_settings(int argc, char** argv);

}  // namespace tandem::examples
