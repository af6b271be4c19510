#include <algorithm>
#include <array>

#include <zlib.h>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/gzip.h>
#include <tandem/data/formats/inflater.h>

namespace tandem::detail {

bool is_gzip(const InputFile& file) {
  std::array<uint8_t, 2> opening = {};
  if (file.size() >= 2) file.read(opening.data(), 2, 0);
  return opening[0] == 0x1F && opening[1] == 0x8B;
}

GzipIndex::GzipIndex(const InputFile& file, std::shared_ptr<ScratchFile> scratch)
    : scratch_(std::move(scratch)), entries_(1) {
  constexpr int64_t spacing = 512 << 10;
  Inflater inflater(file);

  while (!inflater.is_at_end()) {
    inflater.skip_some(spacing);
    size_ = inflater.place().unpacked;

    if (inflater.is_between_blocks() && size_ - entries_.back().place.unpacked >= spacing) {
      add_entry(inflater.place(), inflater.window());
    }
  }
}

void GzipIndex::seek(std::unique_ptr<Inflater>& inflater, const InputFile& file, int64_t offset) const {
  const auto start_of = [](const Entry& entry) { return entry.place.unpacked; };
  const Entry& entry = *(std::ranges::upper_bound(entries_, offset, {}, start_of) - 1);

  if (!inflater || inflater->place().unpacked > offset || inflater->place().unpacked < start_of(entry)) {
    inflater = std::make_unique<Inflater>(file, entry.place, window_of(entry));
  }
  while (inflater->place().unpacked < offset) {
    inflater->skip_some(offset - inflater->place().unpacked);
  }
}

void GzipIndex::add_entry(const GzipPlace& place, const std::string& window) {
  uLongf bytes = compressBound(window.size());
  std::string packed(bytes, '\0');

  const int status = compress2(reinterpret_cast<Bytef*>(packed.data()), &bytes,
                               reinterpret_cast<const Bytef*>(window.data()), window.size(), Z_BEST_SPEED);
  if (status != Z_OK) fail("gzip: ", zError(status));

  Entry& entry = entries_.emplace_back(Entry{.place = place, .bytes = static_cast<int64_t>(bytes)});
  try {
    entry.offset = scratch_->append({packed.data(), bytes});
  } catch (const Error&) {
    entry.in_memory = packed.substr(0, bytes);
  }
}

std::string GzipIndex::window_of(const Entry& entry) const {
  if (entry.bytes == 0) return "";

  std::string packed = entry.in_memory;
  if (packed.empty()) {
    packed.resize(entry.bytes);
    scratch_->read(packed.data(), entry.bytes, entry.offset);
  }

  uLongf bytes = 1 << MAX_WBITS;
  std::string window(bytes, '\0');

  const int status = uncompress(reinterpret_cast<Bytef*>(window.data()), &bytes,
                                reinterpret_cast<const Bytef*>(packed.data()), packed.size());
  if (status != Z_OK) fail("gzip: ", zError(status));

  window.resize(bytes);
  return window;
}

}  // namespace tandem::detail
