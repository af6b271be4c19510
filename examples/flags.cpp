// The flags of all the programs. They share one file because CLI11 is slow to compile.

#include <algorithm>
#include <cstdlib>

#include <CLI/CLI.hpp>

#include "../tools/table_flags.h"
#include "models/pretrained/gpt2.h"
#include "plumbing/validators.h"
#include "settings.h"

namespace tandem::examples {
namespace {

std::vector<std::string> items_in(const std::string& text) {
  std::istringstream list(text);
  std::vector<std::string> items;

  for (std::string item; std::getline(list, item, ',');) {
    items.push_back(item);
  }
  return items;
}

/// Of a list that `positive_list` has passed.
std::vector<int64_t> numbers_in(const std::string& text) {
  std::vector<int64_t> numbers;
  for (const std::string& item : items_in(text)) {
    numbers.push_back(std::stoi(item));
  }
  return numbers;
}

void add_common_flags(CLI::App& app, CommonSettings& settings) {
  app.option_defaults()->take_last()->always_capture_default();
  app.get_formatter()->column_width(44);

  app.add_option("--ranks", settings.ranks, "Processes to train in")
      ->transform(whole_number(1))
      ->default_str(settings.ranks > 0 ? std::to_string(settings.ranks) : "one for each GPU, or 1");
  app.add_option("--device", settings.device, "Where to train")->check(one_of("auto|cpu|cuda"));
  app.add_option("--transport", settings.transport, "What carries GPU tensors")
      ->check(one_of("auto|nccl|gloo"));
  app.add_option("--threads", settings.threads, "CPU threads for each rank")
      ->transform(whole_number(1))
      ->default_str("its share of the cores");
  app.add_option("--seed", settings.seed, "For the first weights and the order of the data")
      ->transform(whole_number(0, UINT64_MAX));
  app.add_option("--precision", settings.precision, "Of matrix multiplications")
      ->check(one_of("float32|tf32|bf16"));

  app.add_option("--checkpoint", settings.checkpoint, "Save the run here, and resume it if it is there")
      ->check(writable_folder());
  app.add_option("--checkpoint-every", settings.checkpoint_every, "Steps between checkpoints")
      ->transform(whole_number(1))
      ->needs("--checkpoint");
  const auto set_may_change = [&settings](std::string text) {
    std::ranges::replace(text, '-', '_');
    settings.may_change = items_in(text);
  };
  app.add_option_function<std::string>("--may-change", set_may_change, "Resume although these have changed")
      ->check(validator("NAME,...", [](const std::string&) { return ""; }))
      ->needs("--checkpoint");
  app.add_flag("--skip-non-finite", settings.skip_non_finite, "Skip steps that meet a NaN or an infinity");
  app.add_option("--memory-budget", settings.memory_megabytes, "MiB of data that each rank may hold")
      ->transform(whole_number(1));

  app.add_option("--report", settings.report, "Write the results as JSON")->check(writable_file());
  app.add_option("--logdir", settings.logdir, "Write the loss and the results for TensorBoard")
      ->check(writable_folder());

  const auto set_parts = [&settings](const std::string& text) { settings.parts = numbers_in(text); };
  app.add_option_function<std::string>("--parts", set_parts, "Each rank's part of a batch, for unequal GPUs")
      ->check(positive_list())
      ->default_str("equal");
}

void add_word_training_flags(CLI::App& app, SharedEmbeddingSettings& settings) {
  TextTaskOptions& task = settings.task;

  app.add_option("--lr", settings.lr, "Learning rate of the tables")->check(not_negative());
  app.add_option("--classifier-lr", settings.classifier_lr, "Of the classifier's layers")
      ->check(not_negative())
      ->default_str("a fifth of --lr");
  app.add_flag("--decay", settings.decays, "Let the rates fall to zero in a straight line");
  app.add_option("--weight", settings.weight, "Of the classifier's loss. With 0 it does not train")
      ->check(not_negative());
  app.add_option("--init-vectors", settings.init_vectors,
                 "Start from word2vec's or GloVe's vectors, of --width")
      ->check(readable());

  app.add_option("--window", task.contexts.window, "Words on each side")->transform(whole_number(1, 100));
  app.add_option("--negatives", task.contexts.negatives, "Random words for each true one")
      ->transform(whole_number(1, 1000));
  app.add_option("--subsample", task.contexts.subsample,
                 "Thin out words that are more of the text than this, such as 0.001")
      ->check(not_negative());
  app.add_option("--min-count", task.min_count, "Leave out rarer words")->transform(whole_number(1));
  app.add_option("--text-words", task.text_words, "That the classifier reads of a text. With 0, all")
      ->transform(whole_number(0, 1 << 20));
}

void add_prediction_flags(CLI::App& app, SharedEmbeddingSettings& settings) {
  CLI::Option* load =
      app.add_option("--load", settings.load, "A folder of --save, for --predict")->check(readable());

  app.add_option("--predict", settings.predict,
                 "Train nothing, but print each line's label and its probability")
      ->check(readable())
      ->needs(load)
      ->excludes("--save", "--checkpoint", "--init-vectors");
  load->needs("--predict");
}

void add_gpt_flags(CLI::App& app, LanguageModelSettings& settings) {
  GptOptions& model = settings.model;

  app.add_option("--model", settings.model_name, "gpt2 has 124M parameters")->check(one_of("small|gpt2"));
  app.add_option("--init", settings.init, "Start gpt2 from Hugging Face's model.safetensors, or its folder")
      ->check(readable());

  app.add_option("--layers", model.layers, "Transformer layers (gpt2: 12)")->transform(whole_number(1));
  app.add_option("--width", model.width, "Features of a position (gpt2: 768)")->transform(whole_number(1));
  app.add_option("--heads", model.heads, "Attention heads (gpt2: 12)")->transform(whole_number(1));
  app.add_option("--context", model.context, "Tokens in a sequence (gpt2: 1024)")->transform(whole_number(1));
  app.add_option("--vocabulary", model.vocabulary, "The number of ids in --tokens")
      ->default_str("50257")
      ->transform(whole_number(1))
      ->needs("--tokens");
  app.add_flag("--recompute", model.recomputes, "Save memory by running each layer again in backward");
}

/// For the flags that were not given.
void take_gpt2_defaults(const CLI::App& app, LanguageModelSettings& settings) {
  GptOptions& model = settings.model;
  model.activation = gpt2_options.activation;

  if (app.count("--layers") == 0) model.layers = gpt2_options.layers;
  if (app.count("--width") == 0) model.width = gpt2_options.width;
  if (app.count("--heads") == 0) model.heads = gpt2_options.heads;
  if (app.count("--context") == 0) model.context = gpt2_options.context;
  if (app.count("--vocabulary") == 0) model.vocabulary = gpt2_options.vocabulary;

  if (app.count("--lr") == 0) settings.lr = settings.init.empty() ? 6e-4 : 3e-5;
  if (app.count("--batch") == 0) settings.batch = 8;
}

void parse(CLI::App& app, int argc, char** argv, CommonSettings& settings) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) std::cerr << app.get_name() << ": ";
    if (app.exit(error) != 0) std::exit(2);
    std::exit(std::cout.flush() ? 0 : 1);
  }
  settings.ranks_were_given = app.count("--ranks") > 0;
}

}  // namespace

AutoencoderSettings autoencoder_settings(int argc, char** argv) {
  AutoencoderSettings settings;
  CLI::App app("Trains an autoencoder: Linear, ReLU, Linear.", "autoencoder");
  add_common_flags(app, settings);

  app.add_option("--data", settings.data, "A file, folder or pattern of files with rows")
      ->check(readable_or_pattern())
      ->default_str("6400 random rows of 10");
  tools::add_table_flags(app, settings.table);
  app.add_option("--hidden", settings.hidden, "Width of the hidden layer")->transform(whole_number(1));
  app.add_option("--optimizer", settings.optimizer, "The optimizer")->check(one_of("sgd|adam|adamw"));
  app.add_option("--lr", settings.lr, "Learning rate")->check(not_negative());
  app.add_option("--momentum", settings.momentum, "SGD's momentum")->check(not_negative());
  app.add_option("--weight-decay", settings.weight_decay, "Weight decay")->check(not_negative());
  app.add_option("--batch", settings.batch, "Rows in a step, over all ranks")->transform(whole_number(1));
  app.add_option("--epochs", settings.epochs, "Passes over the rows")->transform(whole_number(0));
  const auto keep_order = [&settings] { settings.shuffle = false; };
  app.add_flag_callback("--no-shuffle", keep_order, "Take the rows in order");
  app.add_option("--init", settings.init, "Start from the weights in this safetensors file")
      ->check(readable());
  app.add_option("--save", settings.save, "Write the weights to this safetensors file")
      ->check(writable_file());

  parse(app, argc, argv, settings);
  settings.ignores_momentum = app.count("--momentum") > 0 && settings.optimizer != "sgd";
  return settings;
}

ClickModelSettings click_model_settings(int argc, char** argv) {
  ClickModelSettings settings;
  CLI::App app("Trains a DLRM on sharded tables to predict clicks.", "click_model");
  add_common_flags(app, settings);

  app.add_option("--data", settings.data, "A log in Criteo's layout: a label, 13 counts and 26 categories")
      ->check(readable_or_pattern())
      ->default_str("a synthetic log");
  tools::add_layout_flags(app, settings.table);
  app.add_option("--epochs", settings.epochs, "Passes over the log")->transform(whole_number(0));
  app.add_option("--batch", settings.batch, "Rows in a step, over all ranks")->transform(whole_number(1));
  app.add_option("--lr", settings.lr, "Learning rate of the tables. The layers take a 25th")
      ->check(not_negative());
  app.add_option("--eps", settings.eps, "Adagrad's. The smaller, the faster rare ids move")
      ->check(not_negative());

  app.add_option("--tables", settings.model.tables, "Use only so many of the categories")
      ->transform(whole_number(1, 26));
  app.add_option("--rows", settings.model.rows, "Of each table, to which its categories are hashed")
      ->transform(whole_number(1));
  app.add_option("--width", settings.model.width, "Of a row")->transform(whole_number(1, 1 << 20));
  app.add_option("--save", settings.save, "Write the weights to this safetensors file")
      ->check(writable_file());

  parse(app, argc, argv, settings);
  return settings;
}

ImageClassifierSettings image_classifier_settings(int argc, char** argv) {
  ImageClassifierSettings settings;
  CLI::App app("Trains a convolutional network to tell ten classes of images apart.", "image_classifier");
  add_common_flags(app, settings);

  app.add_option("--data", settings.data, "A folder with CIFAR-10's binary batches, or with IDX files")
      ->check(readable());
  app.add_option("--model", settings.model, "The network, and its way of training")
      ->check(one_of("small|resnet9"));
  app.add_option("--epochs", settings.epochs, "Passes over the images (resnet9: 24)")
      ->transform(whole_number(0));
  app.add_option("--batch", settings.batch, "Images in a step, over all ranks (resnet9: 512)")
      ->transform(whole_number(1));
  app.add_option("--lr", settings.lr, "Learning rate (resnet9: a peak of 0.2 * batch / 512)")
      ->check(not_negative());
  app.add_option("--save", settings.save, "Write the weights to this safetensors file")
      ->check(writable_file());

  parse(app, argc, argv, settings);

  if (!settings.is_small()) {
    if (app.count("--epochs") == 0) settings.epochs = 24;
    if (app.count("--batch") == 0) settings.batch = 512;
    if (app.count("--lr") == 0) settings.lr = 0.2 * settings.batch / 512;
  }
  return settings;
}

LanguageModelSettings language_model_settings(int argc, char** argv) {
  LanguageModelSettings settings;
  CLI::App app("Trains a GPT to predict the next byte or token of a text.", "language_model");
  add_common_flags(app, settings);

  app.add_option("--text", settings.text, "Any file")->check(readable())->default_str("WordNet's glosses");
  app.add_option("--tokens", settings.tokens, "Shards of token ids instead: .npy, or llm.c's .bin")
      ->check(readable_or_pattern())
      ->excludes("--text");
  app.add_option("--held-out", settings.held_out, "The most sequences of --tokens to evaluate on")
      ->transform(whole_number(1))
      ->needs("--tokens");
  app.add_option("--steps", settings.steps, "Training steps")->transform(whole_number(0));
  app.add_option("--stages", settings.stages, "Pipeline stages. Ranks beyond these are replicas")
      ->transform(whole_number(1));
  app.add_option("--micro-batches", settings.micro_batches, "Parts of a replica's batch")
      ->transform(whole_number(1))
      ->default_str("8, or 1 with one stage");
  app.add_flag("--shard-optimizer", settings.shard_optimizer, "Divide its state among the replicas");
  app.add_flag("--shard-parameters", settings.shard_parameters,
               "Divide the weights and gradients too (FSDP)");

  add_gpt_flags(app, settings);

  app.add_option("--optimizer", settings.optimizer, "SGD keeps no state")->check(one_of("adamw|sgd"));
  app.add_option("--lr", settings.lr, "After 20 steps of warm-up (gpt2: 0.0006, or 0.00003 with --init)")
      ->check(not_negative());
  app.add_option("--batch", settings.batch, "Sequences in a step, over all replicas (gpt2: 8)")
      ->transform(whole_number(1));
  app.add_option("--sample", settings.sample, "Tokens to generate at the end (gpt2 or --tokens: 0)")
      ->transform(whole_number(0));

  app.callback([&] {
    if (settings.init.empty()) return;

    if (app.count("--model") == 0) settings.model_name = "gpt2";
    if (settings.model_name != "gpt2")
      throw CLI::ValidationError("--init", "it reads the weights of --model gpt2");
    if (settings.reads_bytes())
      throw CLI::ValidationError("--init",
                                 "GPT-2's weights know its own tokens, and not bytes; give --tokens");
  });
  parse(app, argc, argv, settings);

  if (settings.model_name == "gpt2") take_gpt2_defaults(app, settings);
  if (app.count("--vocabulary") == 0 && !settings.reads_bytes())
    settings.model.vocabulary = gpt2_options.vocabulary;
  if (app.count("--sample") == 0 && (settings.model_name == "gpt2" || !settings.reads_bytes()))
    settings.sample = 0;
  if (app.count("--micro-batches") == 0 && settings.stages > 1) settings.micro_batches = 8;
  settings.least_ranks = settings.stages;
  settings.model.seed = settings.seed;
  return settings;
}

SharedEmbeddingSettings shared_embedding_settings(int argc, char** argv) {
  SharedEmbeddingSettings settings = {{.ranks = 4}};

  // Without a name of its own, the help takes the one that it was started by, which may be `tandem demo`.
  CLI::App app("Trains word2vec and a text classifier on one word table.");
  add_common_flags(app, settings);

  app.add_option("--text", settings.task.text, "Text for word2vec")
      ->check(readable_or_pattern())
      ->default_str("the classifier's texts");
  app.add_option("--labelled", settings.task.labelled, "Lines of label, tab, text")
      ->check(readable_or_pattern())
      ->default_str("WordNet's glosses");
  tools::add_labelled_flags(app, settings.task.format);
  app.add_option("--steps", settings.steps, "Training steps")->transform(whole_number(0));
  app.add_option("--epochs", settings.epochs, "Passes over word2vec's text, in place of --steps")
      ->transform(whole_number(0))
      ->excludes("--steps");
  app.add_option("--labels", settings.task.labels, "Train the classifier on only this many rows")
      ->transform(whole_number(1))
      ->default_str("all");
  const auto share_nothing = [&settings] { settings.layout.share = false; };
  app.add_flag_callback("--no-share", share_nothing, "Give each model a word table of its own");
  app.add_option("--save", settings.save,
                 "Write both models, the vocabulary, the classes and the vectors here")
      ->check(writable_folder());
  add_word_training_flags(app, settings);
  add_prediction_flags(app, settings);

  app.add_option("--tables", settings.layout.tables, "Whether each rank holds whole tables, or some rows")
      ->check(one_of("auto|replicated|sharded"));
  const auto set_teams = [&settings](const std::string& text) {
    settings.layout.together = text == "together";
    if (!settings.layout.together) settings.layout.teams = numbers_in(text);
  };
  app.add_option_function<std::string>("--teams", set_teams, "Ranks for word2vec and for the classifier")
      ->check(two_teams())
      ->default_str("half each");
  app.add_option("--width", settings.width, "Of a word's vector")->transform(whole_number(1, 1 << 20));
  app.add_option("--batch", settings.batch, "Contexts in a step of word2vec, over its team")
      ->transform(whole_number(1));
  app.add_option("--classifier-batch", settings.classifier_batch, "Texts in a step, over their team")
      ->transform(whole_number(1));

  parse(app, argc, argv, settings);

  if (app.count("--classifier-lr") == 0) settings.classifier_lr = settings.lr / 5;
  settings.task.needs_labels = settings.weight > 0;

  const std::vector<int64_t>& teams = settings.layout.teams;
  if (!teams.empty() && !settings.ranks_were_given) settings.ranks = teams[0] + teams[1];
  if (!settings.predict.empty() && !settings.ranks_were_given) settings.ranks = 1;
  return settings;
}

}  // namespace tandem::examples
