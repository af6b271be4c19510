// Containers, walking and printing a model, and loading others' weights.

#include "support/testing.h"

using namespace tandem;

namespace {

struct Stack : nn::Module {
  nn::Embedding& words = add("words", nn::Embedding(500, 2));
  nn::ModuleList<nn::Linear>& layers = add("layers", nn::ModuleList<nn::Linear>(2, 2, 2));
  nn::Sequential& head = add("head", nn::Sequential{nn::ReLU(), nn::Linear(2, 500, {.bias = false})});

  Stack() { nn::tie(head.at<nn::Linear>(-1).weight, words.weight); }
};

using Names = std::vector<std::string>;

Names module_names(const std::vector<nn::NamedModule>& modules) {
  Names names;
  for (const nn::NamedModule& module : modules)
    names.push_back(module.name);
  return names;
}

/// Two shards of three tensors. Returns the path of an index with this map.
std::string sharded(const test::ScratchFolder& folder, const std::string& weight_map) {
  save({.tensors = {{"a", full({2}, 1)}, {"b", full({1}, 2)}}}, folder.path("1.safetensors"));
  save({.tensors = {{"c", full({3}, 3)}}}, folder.path("2.safetensors"));
  return folder.write("model.safetensors.index.json",
                      R"({"metadata": {"total_size": 24}, "weight_map": )" + weight_map + "}");
}

}  // namespace

TEST_CASE("containers are indexed, and a model is walked, also after it was moved") {
  Stack made;
  const Stack model = std::move(made);

  CHECK(model.layers.size() == 2);
  CHECK(&model.layers[-1] == &model.get_submodule<nn::Linear>("layers.1"));
  CHECK_EQUAL(model.head[0](tensor({-1, 1})), tensor({0, 1}));

  int64_t visited = 0;
  for (nn::Linear& layer : model.layers)
    CHECK(&layer == &model.layers[visited++]);
  CHECK(visited == 2);
  CHECK(&*std::make_reverse_iterator(model.layers.end()) == &model.layers[1]);
  static_assert(std::ranges::bidirectional_range<nn::ModuleList<nn::Linear>>);
  CHECK(model.head.end() - model.head.begin() == 2);

  CHECK(model.get_parameter("head.1.weight").is_same(model.words.weight));
  CHECK_ERROR(model.get_parameter("head.1.bias"), "Stack has no parameter 'head.1.bias'");

  CHECK(module_names(model.named_children()) == Names{"words", "layers", "head"});
  CHECK(module_names(model.named_modules()) ==
        Names{"", "words", "layers", "layers.0", "layers.1", "head", "head.0", "head.1"});

  CHECK_ERROR(model.layers[2], "ModuleList: index 2 is out of range for 2 modules");
  CHECK_ERROR(model.head.at<nn::Linear>(0), "'0' is of the type ReLU, not Linear");
  CHECK_ERROR(model.get_submodule("layers.x"), "ModuleList has no child 'x', only 0, 1");
}

TEST_CASE("a model is printed with its parameter counts, in which a tie counts once") {
  const Stack model;
  model.layers[1].bias.requires_grad_(false);

  CHECK(to_string(model) == R"(Stack, 1,012 parameters, 2 frozen
  words: Embedding(weight [500, 2]), 1,000 parameters
  layers: ModuleList, 12 parameters, 2 frozen
    0: Linear(weight [2, 2], bias [2]), 6 parameters
    1: Linear(weight [2, 2], bias [2]), 6 parameters, 2 frozen
  head: Sequential, 1,000 parameters
    0: ReLU
    1: Linear(weight [500, 2]), 1,000 parameters)");
}

TEST_CASE("a load that is not strict renames, transposes and skips, and returns what was left") {
  Stack model;
  model.to(test::device());
  const Tensor kept = model.layers[1].weight.detach().clone();

  const StateDict theirs = {.tensors = {{"net.embed.weight", ones({500, 2})},
                                        {"net.h.0.weight", tensor({1, 2, 3, 4}).reshape({2, 2})},
                                        {"net.h.0.bias", tensor({5, 6})},
                                        {"net.h.1.bias", ones({9})},
                                        {"pooler", ones({1})}}};
  nn::LoadOptions options = {.strict = false,
                             .rename = {{"net.", ""}, {"embed", "words"}, {"h.", "layers."}},
                             .transposed = {"layers"}};

  CHECK_ERROR(nn::load_weights(model, theirs, options),
              "'layers.1.bias' is float32 [9], but should be float32 [2]");
  CHECK(amin(model.words.weight).item() < 0);

  options.skip = {"1.bias"};
  const nn::LoadResult result = nn::load_weights(model, theirs, options);
  CHECK(result.missing == Names{"layers.1.bias", "layers.1.weight"});
  CHECK(result.unexpected == Names{"pooler"});

  CHECK_EQUAL(model.head.at<nn::Linear>(1).weight, ones({500, 2}));
  CHECK_EQUAL(model.layers[0].weight, tensor({1, 3, 2, 4}).reshape({2, 2}));
  CHECK_EQUAL(model.layers[1].weight, kept);

  options.strict = true;
  CHECK_ERROR(nn::load_weights(model, theirs, options), "'layers.1.bias' is skipped, but the module has it");
  CHECK_ERROR(nn::load_weights(model, theirs, {.transposed = {"wieght"}}), "is in no name");

  options.skip = {};
  CHECK_ERROR(nn::load_weights(model, theirs, options), "'pooler' is unexpected");
  CHECK_ERROR(nn::load_weights(model, theirs, {.strict = false}), "no name fits");
  CHECK_ERROR(nn::load_weights(model, theirs, {.rename = {{"h.1", "h.0"}}}), "are renamed to 'net.h.0.bias'");
}

TEST_CASE("weights come from a file as from its state, but without a copy of it") {
  struct Model : nn::Module {
    nn::Linear& wide = add("wide", nn::Linear(700, 1500, {.bias = false}));
    nn::Embedding& positions = add("positions", nn::Embedding(2, 3));
  };
  struct Doubling : Model {
    void load_state_dict(const StateDict& state) override {
      StateDict doubled = state;
      for (auto& [name, tensor] : doubled.tensors)
        tensor = 2 * tensor;
      Model::load_state_dict(doubled);
    }
  };

  const test::ScratchFolder folder;
  const std::string path = folder.path("model.safetensors");
  const Tensor wide = rand({700, 1500}), positions = rand({5, 3}).to(DType::bfloat16);
  const StateDict theirs = {.tensors = {{"wide.weight", wide}, {"positions.weight", positions}}};
  const nn::LoadOptions options = {.transposed = {"wide"}, .shortened = {"positions"}};
  save(theirs, path);

  Model from_state, from_file;
  from_file.to(test::device());
  nn::load_weights(from_state, theirs, options);

  const MemoryStats earlier = memory_stats(Device::cpu());
  const Tensor ballast = empty({earlier.peak_bytes_in_use - earlier.bytes_in_use}, {.dtype = DType::uint8});
  const int64_t before = memory_stats(Device::cpu()).bytes_in_use;

  nn::load_weights(from_file, path, options);
  CHECK(memory_stats(Device::cpu()).peak_bytes_in_use - before < wide.nbytes() / 2);

  for (const Model* model : {&from_state, &from_file}) {
    CHECK(model->wide.weight.to_vector() == wide.transpose().to_vector());
    CHECK_EQUAL(model->positions.weight, positions.slice(0, 0, 2).to(DType::float32));
  }

  Doubling doubling;
  nn::load_weights(doubling, path, options);
  CHECK_EQUAL(doubling.wide.weight[-1], 2 * wide.select(1, -1));

  CHECK_ERROR(nn::load_weights(from_file, path, {.transposed = {"wide"}}), "[5, 3], but should be");
}

TEST_CASE("an index stands for its shards, and must agree with them") {
  const test::ScratchFolder folder;
  const auto with_c_in = [&](const std::string& file) {
    return load(sharded(folder, R"({"a": "1.safetensors", "b": "1.safetensors", "c": ")" + file + R"("})"));
  };

  const StateDict state = with_c_in("2.safetensors");
  CHECK(state.tensors.size() == 3);
  CHECK_EQUAL(cat({state.at("a"), state.at("b"), state.at("c")}), tensor({1, 1, 2, 3, 3, 3}));

  struct Three : nn::Module {
    Tensor &a = add_buffer("a", zeros({2})), &b = add_buffer("b", zeros({1})),
           &c = add_buffer("c", zeros({3}));
  } three;
  dist::load(three, folder.path("model.safetensors.index.json"));
  CHECK_EQUAL(cat({three.a, three.b, three.c}), tensor({1, 1, 2, 3, 3, 3}));

  CHECK_ERROR(with_c_in("1.safetensors"), "'c' is said to be in 1.safetensors, but is not");
  CHECK_ERROR(with_c_in("3.safetensors"), "3.safetensors");
  CHECK_ERROR(with_c_in("../2.safetensors"), "beside the index");
  CHECK_ERROR(with_c_in("pytorch_model.bin"), "not the name of a .safetensors file");
  CHECK_ERROR(load(sharded(folder, R"({"a": "1.safetensors"})")),
              "the index leaves out 'b' of 1.safetensors");

  for (const std::string& map : Names{"[]", R"({"a": 1})", "{", std::string(100000, '[')})
    CHECK_ERROR(load(sharded(folder, map)), "not an index");
}
