// language_model's flags for GPT-2, on a tiny one.

#include "models/pretrained/gpt2.h"

#include "language/throughput.h"
#include "programs.h"
#include "support/llmc_bytes.h"

using namespace tandem;
using namespace tandem::test;
using namespace tandem::examples;

namespace {

constexpr GptOptions tiny_gpt2 = {.layers = 3,
                                  .width = 16,
                                  .heads = 2,
                                  .context = 12,
                                  .seed = 5,
                                  .vocabulary = 300,
                                  .activation = Activation::gelu_tanh};

/// They count up in sevens, which is something to learn.
std::vector<int64_t> sevens(int64_t count) {
  std::vector<int64_t> ids(count);
  for (int64_t i = 0; i < count; ++i) {
    ids[i] = 250 + 7 * i % 50;
  }
  return ids;
}

/// One sequence is held out.
std::string tiny_gpt2_job(const ScratchFolder& folder) {
  folder.write("a_train.bin", llmc_bytes(sevens(500)));
  folder.write("a_val.bin", llmc_bytes(sevens(9)));

  return "language_model --device cpu --model gpt2 --layers 3 --width 16 --heads 2 --context 8 --vocabulary "
         "300 "
         "--batch 6 --lr 0.01 --tokens '" +
         folder.path("*.bin") + "'";
}

/// As `transformers` saves it.
std::string write_as_hugging_face(const Gpt& model, const std::string& prefix, const std::string& path) {
  const StateDict own = model.state_dict();
  StateDict theirs;

  const auto add = [&](const std::string& name, const std::string& own_name, bool has_bias = true) {
    const Tensor weight = own.at(own_name + "weight").detach();
    theirs.tensors[prefix + name + ".weight"] = has_bias && weight.dim() == 2 ? weight.transpose() : weight;
    if (has_bias) theirs.tensors[prefix + name + ".bias"] = own.at(own_name + "bias");
  };

  add("wte", "tokens.", false);
  add("wpe", "positions.", false);
  add("ln_f", "norm.");

  for (int64_t layer = 0; layer < model.options().layers; ++layer) {
    const std::string h = "h." + std::to_string(layer), ours = "layers." + std::to_string(layer);

    add(h + ".ln_1", ours + ".norm1.");
    add(h + ".attn.c_attn", ours + ".self_attn.in_proj_");
    add(h + ".attn.c_proj", ours + ".self_attn.out_proj.");
    add(h + ".ln_2", ours + ".norm2.");
    add(h + ".mlp.c_fc", ours + ".linear1.");
    add(h + ".mlp.c_proj", ours + ".linear2.");
    theirs.tensors[prefix + h + ".attn.bias"] = ones({1, 1, 12, 12});
  }

  save(theirs, path);
  return path;
}

}  // namespace

TEST_CASE("GPT-2 learns token shards alike with recomputation, in stages, and after a resume") {
  const ScratchFolder folder;
  const std::string job = tiny_gpt2_job(folder) + " --steps 40";

  const Reported plain(job + " --sample 3");
  CHECK(plain["loss"] < 3);
  CHECK(contains(plain.output, " nats a token\nsample:\n2"));
  CHECK(std::ranges::count(plain.text("sample"), ' ') == 2);
  CHECK_FALSE(contains(plain.output, "tokens/s"));

  CHECK(std::abs(Reported(job + " --recompute --stages 3")["loss"] - plain["loss"]) < 1e-3);

  const std::string saving = job + " --checkpoint " + folder.path("run");
  CHECK(Run(saving + " --steps 15").status == 0);
  CHECK(Reported(saving + " --recompute").integers("checksums") == plain.integers("checksums"));

  check_refused(saving + " --model small", 1, "model has changed from 'gpt2' to 'small'");
  folder.write("a_train.bin", llmc_bytes(sevens(600)));
  check_refused(saving, 1, "tokens has changed");
}

TEST_CASE("--init starts every stage from Hugging Face's weights, and a resume wins over it") {
  const ScratchFolder folder;
  const std::string job = tiny_gpt2_job(folder) + " --steps 0";

  const Gpt model(tiny_gpt2);
  for (const NamedTensor& parameter : model.parameters()) {
    nn::init::normal_(parameter.tensor, 0, 0.5);
  }
  const Tensor ids = tensor(sevens(9)).unsqueeze(0);
  const double expected = Gpt::loss(model(ids.slice(1, 0, 8)), ids.slice(1, 1, 9)).item();

  write_as_hugging_face(model, "", folder.path("model.safetensors"));
  const std::string prefixed = write_as_hugging_face(model, "transformer.", folder.path("other.safetensors"));
  const std::string init = job + " --init " + folder.path();

  CHECK(Reported(init)["loss"] == doctest::Approx(expected).epsilon(1e-5));
  CHECK(Reported(job + " --stages 3 --init " + prefixed)["loss"] == doctest::Approx(expected).epsilon(1e-5));

  const std::string saving = " --steps 2 --checkpoint " + folder.path("run");
  const Reported from_scratch(job + saving);
  CHECK(Reported(init + saving).integers("checksums") == from_scratch.integers("checksums"));

  check_refused(init + " --layers 2", 1, "'layers.2.linear1.bias' is unexpected");
  check_refused(init + " --context 13 --tokens " + folder.path("a_train.bin"), 1, "'positions.weight'");
  check_refused(init + " --model small", 2, "it reads the weights of --model gpt2");
  check_refused("language_model --init " + prefixed, 2, "give --tokens");

  folder.write("config.json", R"({"n_layer": 3, "n_head": 4, "n_positions": 12})");
  check_refused(init, 1, "for that one, give --heads 4\n");
}

TEST_CASE("GPT-2 also learns bytes, and an id past the vocabulary is named") {
  const ScratchFolder folder;

  const Reported on_bytes(
      "language_model --device cpu --model gpt2 --layers 1 --width 12 --context 4 --steps 1 "
      "--sample 5 --text " +
      folder.write("text.txt", "a rose is a rose"));
  CHECK(contains(on_bytes.output, " nats a byte\nsample:\n"));
  CHECK(on_bytes.integers("parameter_bytes")[0] > 4 * 12 * 50257);

  check_refused(tiny_gpt2_job(folder) + " --vocabulary 260", 1, "a_train.bin: token 2 has the id 264");
}

TEST_CASE("GPT-2 gives the same logits a few tokens at a time, through caches") {
  const NoGrad no_grad;
  const Gpt model(tiny_gpt2);
  const Tensor ids = tensor(sevens(5)).unsqueeze(0);

  std::vector<KeyValueCache> caches;
  while (std::ssize(caches) < tiny_gpt2.layers)
    caches.emplace_back(5);

  const Tensor first = model(ids.slice(1, 0, 3), caches);
  CHECK_CLOSE(cat({first, model(ids.slice(1, 3, 5), caches)}, 1), model(ids), 1e-6);
}

TEST_CASE("tokens a second are shown only on real GPUs, and the share of the peak only on known ones") {
  const dist::Group alone(Device::cpu());
  const auto shown = [&](const std::string& card) {
    const Throughput throughput = Throughput::of(alone, card, gpt2_options, 64);
    Report report;

    throughput.add_to(report, 2);
    CHECK(contains(report.json(), "tokens_per_second") == contains(throughput.text(2), "tokens/s"));
    CHECK(contains(report.json(), "mfu") == contains(throughput.text(2), "MFU"));
    return throughput.text(2);
  };

  // 6 for each of 123,532,032 weights in matrices, and 56,623,104 for attention.
  CHECK(flops_per_token(gpt2_options) == 797'815'296);

  CHECK(shown(card_of(alone)).empty());
  CHECK(shown("NVIDIA H100 80GB HBM3 (simulated)").empty());
  CHECK(shown("NVIDIA A100-SXM4-40GB MIG 1g.5gb") == "131072 tokens/s");

  const PrecisionScope scope(Precision::bfloat16);
  CHECK(shown("NVIDIA H100 80GB HBM3") == "131072 tokens/s  10.6% MFU");
  CHECK(peak_flops("NVIDIA H100 80GB HBM3", Precision::float32) == 67e12);
}

TEST_CASE("GPT-2 on a GPU trains like the CPU" * doctest::test_suite("gpu")) {
  const ScratchFolder folder;
  const std::string job = tiny_gpt2_job(folder) + " --steps 3 --batch 2 --layers 1";

  const Reported on_gpu(job + " --device cuda --ranks 1 --recompute");
  CHECK(std::abs(on_gpu["loss"] - Reported(job)["loss"]) < 1e-3);
  CHECK(contains(on_gpu.output, "tokens/s") != contains(on_gpu.text("device_name"), "(simulated)"));
}
