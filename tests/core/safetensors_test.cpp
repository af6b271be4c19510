#include <cmath>
#include <csignal>
#include <filesystem>

#include <sys/resource.h>

#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

std::string file_of(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + std::string(data_bytes, '\0');
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets +
         "}";
}

}  // namespace

TEST_CASE("a file from the Python package loads, in every dtype") {
  const StateDict state = load(test::fixture("dtypes.safetensors"));
  const Tensor expected = arange(6).reshape({2, 3});

  const std::pair<const char*, DType> read_as[] = {{"float64", DType::float32}, {"float32", DType::float32},
                                                   {"float16", DType::float32}, {"bfloat16", DType::bfloat16},
                                                   {"int64", DType::int64},     {"int32", DType::int32},
                                                   {"int16", DType::int32},     {"int8", DType::int32},
                                                   {"uint8", DType::uint8},     {"bool", DType::boolean}};

  for (const auto& [name, dtype] : read_as) {
    CHECK(state.at(name).dtype() == dtype);
    CHECK_EQUAL(state.at(name), expected.to(dtype));
  }
  CHECK_EQUAL(state.at("half_edges"), tensor({0x1p-24, -65504, INFINITY, NAN}));
  CHECK_EQUAL(state.at("scalar"), full({}, 2.5));
  CHECK(state.at("empty").shape() == Shape{0, 3});
  CHECK(state.metadata.at("format") == "pt");
}

TEST_CASE("what is saved has the specified bytes") {
  const test::ScratchFolder folder;
  save({.tensors = {{"a", zeros({3}, here(DType::uint8))}, {"b", zeros({}, here())}}}, folder.path("x"));

  const std::string header = R"({"a":{"data_offsets":[4,7],"dtype":"U8","shape":[3]},)"
                             R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[]}})";
  CHECK(test::read_file(folder.path("x")) == file_of(header + std::string(-header.size() % 8, ' '), 7));
}

TEST_CASE("tensors, views and metadata survive a round trip") {
  const test::ScratchFolder folder;
  StateDict state = load(test::fixture("dtypes.safetensors"));
  state.tensors["вид"] = arange(12, device()).reshape({3, 4}).transpose();
  state.metadata["note"] = "a \"quoted\"\nline";

  save(state, folder.path("x"));
  const StateDict loaded = load(folder.path("x"));

  CHECK(loaded.metadata == state.metadata);
  REQUIRE(loaded.tensors.size() == state.tensors.size());
  for (const auto& [name, tensor] : state.tensors) {
    CHECK(loaded.at(name).dtype() == tensor.dtype());
    CHECK_EQUAL(loaded.at(name), tensor);
  }
}

TEST_CASE("a file cut at any byte is refused") {
  const test::ScratchFolder folder;
  save({.tensors = {{"a", arange(3)}}}, folder.path("whole"));
  const std::string whole = test::read_file(folder.path("whole"));

  for (size_t length = 0; length < whole.size(); ++length) {
    CHECK_ERROR(load(folder.write("cut", whole.substr(0, length))), length < 8 ? "it has only" : "truncated");
  }
}

TEST_CASE("a header that lies is refused before anything is allocated") {
  const test::ScratchFolder folder;
  const auto load_with = [&](const std::string& entries, size_t data_bytes) {
    load(folder.write("x", file_of("{" + entries + "}", data_bytes)));
  };
  const std::string good = entry("a", "F32", "[1]", "[0,4]");

  CHECK_ERROR(load_with(entry("a", "U8", "[999999999999]", "[0,999999999999]"), 4),
              "take 999999999999 bytes, but 4 follow");
  CHECK_ERROR(load_with(entry("a", "F32", "[4611686018427387904,4]", "[0,0]"), 0), "too many elements");
  CHECK_ERROR(load_with(entry("a", "F32", "[2]", "[0,4]"), 4), "takes 8 bytes, but its offsets are [0, 4]");
  CHECK_ERROR(load_with(entry("a", "F32", "[-1]", "[0,4]"), 4), "the shape of 'a' is [-1]");
  CHECK_ERROR(load_with(entry("a", "F8_E4M3", "[1]", "[0,1]"), 1), "unsupported dtype \"F8_E4M3\"");
  CHECK_ERROR(load_with(good + "," + entry("b", "F32", "[1]", "[2,6]"), 6), "'b' starts at offset 2, not 4");
  CHECK_ERROR(load_with(good + "," + good, 4), "\"a\" comes twice");
  CHECK_ERROR(load_with(good, 5), "take 4 bytes, but 5 follow");
  CHECK_ERROR(load_with(good + ",", 4), "not valid JSON");
  CHECK_ERROR(load_with(R"("a":3)", 0), "'a' does not describe a tensor");
  CHECK_ERROR(load_with(R"("__metadata__":{"a":1})", 0), "not a map of strings");
  CHECK_ERROR(load_with(R"("__metadata__":{"tandem.alias.b":"a"})", 0),
              "'b' is tied to 'a', which is missing");
  CHECK_ERROR(load_with("\"a\":" + std::string(100'000, '['), 0), "nested too deeply");
}

TEST_CASE("a path that cannot work is named with the cause") {
  const test::ScratchFolder folder;

  CHECK_ERROR(load(folder.path("absent")), "absent: No such file or directory");
  CHECK_ERROR(load(folder.path()), "it is a folder");
  CHECK_ERROR(load(folder.write("model.pt", "PK\x03\x04 and so on")), "as torch.save writes");
  CHECK_ERROR(save({}, folder.path("absent/x")), "absent/x: No such file or directory");
  CHECK_ERROR(save({}, folder.path()), "it is a folder");
}

TEST_CASE("a save that fails half way leaves the earlier file, and no litter") {
  const test::ScratchFolder folder;
  save({.tensors = {{"a", arange(3)}}}, folder.path("x"));

  rlimit original = {};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &original) == 0);
  const rlimit small = {1000, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);

  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = test::error_of([&] {
    save({.tensors = {{"a", arange(1000)}}}, folder.path("x"));
  });
  setrlimit(RLIMIT_FSIZE, &original);

  CHECK(test::contains(error, "File too large"));
  CHECK_EQUAL(load(folder.path("x")).at("a"), arange(3));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a file of 40,000 tensors keeps their values and ties") {
  const test::ScratchFolder folder;
  const Tensor values = arange(40'000);

  StateDict state = {.tensors = {{"tied", values[777]}}};
  for (int64_t i = 0; i < values.numel(); ++i) {
    state.tensors[std::to_string(i)] = values[i];
  }
  save(state, folder.path("many"));

  const StateDict loaded = load(folder.path("many"));
  CHECK(loaded.tensors.size() == 40'001);
  CHECK(loaded.at("39999").item() == 39'999);
  CHECK(loaded.at("tied").raw_data() == loaded.at("777").raw_data());
}
