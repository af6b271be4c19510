#include "bytes.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include <unistd.h>
#include <utf8proc.h>
#include <zlib.h>

#include <tandem/core/error.h>

#include "wordnet.h"

namespace tandem::examples {
namespace {

/// Bytes that any thread can read, from any place.
struct Text {
  int64_t size;
  std::function<void(int64_t offset, int64_t count, uint8_t* to)> read;
};

std::shared_ptr<FILE> owned(FILE* opened, const std::string& path) {
  if (opened == nullptr) throw Error("cannot read " + path + ": " + std::strerror(errno));
  return {opened, [](FILE* open) { std::fclose(open); }};
}

/// Into a temporary file, since samples come from all over the text.
std::shared_ptr<FILE> unpacked(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> packed(gzopen(path.c_str(), "rbe"), gzclose);
  const std::shared_ptr<FILE> file = owned(packed ? std::tmpfile() : nullptr, path);

  std::vector<char> piece(1 << 20);
  while (const int count = std::max(0, gzread(packed.get(), piece.data(), piece.size()))) {
    std::fwrite(piece.data(), 1, count, file.get());
  }

  int status = Z_OK;
  if (const char* cause = gzerror(packed.get(), &status); status != Z_OK)
    throw Error(std::string("cannot unpack ") + cause);
  if (std::fflush(file.get()) != 0 || std::ferror(file.get()) != 0) {
    throw Error("cannot unpack " + path + " into a temporary file: " + std::strerror(errno));
  }
  return file;
}

/// It stays on disk, so it may be larger than memory.
Text text_in_file(const std::string& path) {
  std::error_code error;
  auto size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) throw Error("cannot read " + path + ": " + error.message());

  const bool is_packed = path.ends_with(".gz") || path.ends_with(".GZ");
  const std::shared_ptr<FILE> file =
      is_packed ? unpacked(path) : owned(std::fopen(path.c_str(), "rbe"), path);
  if (is_packed) size = std::ftell(file.get());

  return {size, [file, path](int64_t offset, int64_t count, uint8_t* to) {
            const ssize_t read = pread(fileno(file.get()), to, count, offset);
            if (read == count) return;
            throw Error("cannot read " + path + ": " + (read < 0 ? std::strerror(errno) : "it has shrunk"));
          }};
}

Text wordnet_glosses() {
  const auto bytes = std::make_shared<std::string>();
  for (const std::string& gloss : read_wordnet().texts) {
    bytes->append(gloss).push_back('\n');
  }

  return {std::ssize(*bytes), [bytes](int64_t offset, int64_t count, uint8_t* to) {
            std::memcpy(to, bytes->data() + offset, count);
          }};
}

/// Sample i is the text's sequence number `place_of(i)`.
data::Dataset sequences(const Text& text, int64_t context, int64_t size,
                        const std::function<int64_t(int64_t)>& place_of) {
  const data::Field field = {.shape = {context}, .dtype = DType::uint8};

  return {size, {field, field}, [=](data::Samples& samples, const data::Batch& batch) {
            auto* inputs = batch[0].data<uint8_t>();
            auto* labels = batch[1].data<uint8_t>();

            for (const int64_t index : samples.indices()) {
              text.read(place_of(index) * context, context, inputs);
              text.read(place_of(index) * context + 1, context, labels);
              inputs += context;
              labels += context;
            }
          }};
}

}  // namespace

Sequences read_byte_sequences(const std::string& path, int64_t context) {
  const Text text = path.empty() ? wordnet_glosses() : text_in_file(path);
  const int64_t count = (text.size - 1) / context;

  if (count < 2) {
    throw Error("the text has " + std::to_string(text.size) + " bytes, but a context of " +
                std::to_string(context) + " needs at least " + std::to_string(2 * context + 1));
  }

  const int64_t held_out = std::clamp<int64_t>(count / 10, 1, 256);
  const int64_t stride = count / held_out;
  const auto held_out_before = [=](int64_t index) { return std::min(index / (stride - 1) + 1, held_out); };

  const auto read_bytes = [text](int64_t first, const data::Batch& rows) {
    text.read(first, rows.size(), rows[0].data<uint8_t>());
  };

  return {.training = sequences(text, context, count - held_out,
                                [=](int64_t index) { return index + held_out_before(index); }),
          .held_out = sequences(text, context, held_out, [=](int64_t index) { return index * stride; }),
          .source = data::from_ranges(text.size, {{.dtype = DType::uint8}}, read_bytes)};
}

std::string printable(std::string_view bytes) {
  std::string text;

  while (!bytes.empty()) {
    int32_t code = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &code);
    const bool is_plain =
        length > 0 && (utf8proc_category(code) != UTF8PROC_CATEGORY_CC || code == '\n' || code == '\t');

    text += is_plain ? bytes.substr(0, length) : "\uFFFD";
    bytes.remove_prefix(is_plain ? length : 1);
  }
  return text;
}

}  // namespace tandem::examples
