// llm.c's files of token ids: a header of 256 int32, of which three are used, and then the ids.

#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/formats.h>

namespace tandem::detail {
namespace {

struct LlmcHeader {
  uint32_t magic = 0;
  int32_t version = 0;
  int32_t tokens = 0;
};

struct LlmcKind {
  uint32_t magic;
  int32_t version;
  int id_bytes;
};

/// For GPT-2's vocabulary, and for Llama 3's.
constexpr LlmcKind llmc_kinds[] = {{20240520, 1, 2}, {20240801, 7, 4}};

const LlmcKind* llmc_kind(uint32_t magic) {
  const LlmcKind* found = std::ranges::find(llmc_kinds, magic, &LlmcKind::magic);
  return found == std::end(llmc_kinds) ? nullptr : found;
}

LlmcHeader read_llmc_header(const InputFile& file) {
  LlmcHeader header;
  file.read(&header, std::min<int64_t>(sizeof header, file.size()), 0);
  return header;
}

}  // namespace

bool is_from_llmc(const std::string& path) {
  return llmc_kind(read_llmc_header(InputFile(path)).magic) != nullptr;
}

RowFile open_llmc(const std::string& path, const OpenContext&) {
  constexpr int64_t header_bytes = 256 * sizeof(int32_t);

  const InputFile file(path);
  if (file.size() == 0) fail(path, ": it is empty");

  const LlmcHeader header = read_llmc_header(file);
  const LlmcKind* kind = llmc_kind(header.magic);

  if (llmc_kind(__builtin_bswap32(header.magic)))
    fail(path, ": its byte order is big-endian, but llm.c's files are little-endian");
  if (kind == nullptr) {
    fail(path, ": its magic number is ", header.magic, ", but that of llm.c's tokens is ",
         llmc_kinds[0].magic, " or ", llmc_kinds[1].magic,
         "; if it holds bare ids, as nanoGPT's files do, save them with numpy.save");
  }

  if (file.size() < header_bytes)
    fail(path, ": it is cut off after ", file.size(), " bytes, within its header of ", header_bytes);
  if (header.version != kind->version) {
    fail(path, ": its version is ", header.version, ", but the magic number ", header.magic,
         " goes with version ", kind->version);
  }
  if (header.tokens < 0) fail(path, ": its header counts ", header.tokens, " tokens");

  const StoredArray ids = {.offset = header_bytes,
                           .type = {StoredType::Kind::unsigned_integer, kind->id_bytes},
                           .shape = {header.tokens}};
  check_fills_file(ids, file.size(), path);
  return array_rows(FileContents(file), ids);
}

}  // namespace tandem::detail
