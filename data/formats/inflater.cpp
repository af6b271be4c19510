#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/inflater.h>

namespace tandem::detail {
namespace {

// zlib's codes for a stream with a gzip header and checksum, and for its bare blocks.
constexpr int whole_gzip_stream = 16 + MAX_WBITS;
constexpr int bare_blocks = -MAX_WBITS;

// The parts of z_stream::data_type.
constexpr int spare_bits_mask = 7;
constexpr int in_last_block = 64;
constexpr int at_end_of_block = 128;

}  // namespace

Inflater::Inflater(const InputFile& file, const GzipPlace& place, std::string_view window)
    : file_(file), place_(place), input_(16 << 10), began_within_stream_(place.packed > 0) {
  uint8_t shared_byte = 0;
  if (place.spare_bits > 0) file.read(&shared_byte, 1, place.packed - 1);

  int status = inflateInit2(&stream_, began_within_stream_ ? bare_blocks : whole_gzip_stream);
  if (status == Z_OK && began_within_stream_) {
    inflatePrime(&stream_, place.spare_bits, shared_byte >> (8 - place.spare_bits));
    status = inflateSetDictionary(&stream_, reinterpret_cast<const Bytef*>(window.data()), window.size());
  }

  if (status != Z_OK) {
    inflateEnd(&stream_);
    fail("cannot unpack ", file.path(), ": ", zError(status));
  }
}

Inflater::~Inflater() {
  inflateEnd(&stream_);
}

int64_t Inflater::read_some(void* destination, int64_t bytes) {
  if (between_streams_) inflateReset2(&stream_, whole_gzip_stream);
  if (stream_.avail_in == 0) refill();

  stream_.next_out = static_cast<Bytef*>(destination);
  stream_.avail_out = std::min<int64_t>(bytes, 1 << 30);

  const int64_t available = stream_.avail_in;
  const int status = inflate(&stream_, Z_BLOCK);
  const int64_t unpacked = stream_.next_out - static_cast<Bytef*>(destination);

  place_ = {.unpacked = place_.unpacked + unpacked,
            .packed = place_.packed + available - stream_.avail_in,
            .spare_bits = stream_.data_type & spare_bits_mask};

  if (status == Z_BUF_ERROR && available == 0) {
    fail(file_.path(), " is truncated: its gzip stream breaks off at byte ", place_.packed);
  }
  if (status != Z_OK && status != Z_BUF_ERROR && status != Z_STREAM_END) {
    fail(file_.path(), ": its gzip stream is damaged before byte ", place_.packed, ": ",
         stream_.msg != nullptr ? stream_.msg : zError(status));
  }

  between_streams_ = status == Z_STREAM_END;
  if (between_streams_) end_stream();
  return unpacked;
}

void Inflater::skip_some(int64_t bytes) {
  skipped_.resize(64 << 10);
  read_some(skipped_.data(), std::min(bytes, std::ssize(skipped_)));
}

bool Inflater::is_between_blocks() const {
  return (stream_.data_type & (at_end_of_block | in_last_block)) == at_end_of_block;
}

std::string Inflater::window() {
  std::string window(1 << MAX_WBITS, '\0');
  uInt bytes = 0;

  inflateGetDictionary(&stream_, reinterpret_cast<Bytef*>(window.data()), &bytes);
  window.resize(bytes);
  return window;
}

void Inflater::refill() {
  stream_.next_in = input_.data();
  stream_.avail_in = std::clamp<int64_t>(file_.size() - place_.packed, 0, std::ssize(input_));
  file_.read(input_.data(), stream_.avail_in, place_.packed);
}

/// zlib takes a stream's checksum and size only if it has seen its header.
void Inflater::end_stream() {
  constexpr int64_t trailer_bytes = 8;
  if (!began_within_stream_) return;

  began_within_stream_ = false;
  place_.packed += trailer_bytes;
  stream_.avail_in = 0;
}

}  // namespace tandem::detail
