#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/stored_type.h>

namespace tandem::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

using Kind = StoredType::Kind;

struct Float16 {
  uint16_t bits;

  /// Multiplying moves the exponent to float's bias, and normalises subnormal numbers too.
  explicit operator float() const {
    const uint32_t magnitude = (bits & 0x7fffU) << 13;
    const uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
    const uint32_t not_finite = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;

    return std::bit_cast<float>(finite | not_finite | (bits & 0x8000U) << 16);
  }
};

struct Stored {
  const std::byte* bytes;
  int64_t count;
  bool big_endian;
  const std::string& path;
  int64_t offset;
};

template <class Number, class Element>
void decode(void* destination, const Stored& stored) {
  auto* __restrict elements = static_cast<Element*>(destination);
  const std::byte* __restrict bytes = stored.bytes;
  const bool big_endian = stored.big_endian;

  for (int64_t i = 0, count = stored.count; i < count; ++i) {
    Number number;
    std::memcpy(&number, bytes + i * sizeof(Number), sizeof(Number));
    if (big_endian) std::ranges::reverse(std::as_writable_bytes(std::span(&number, 1)));

    const auto element =
        static_cast<Element>(number);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
    elements[i] = element;

    if constexpr (std::is_same_v<Number, double> || std::is_same_v<Number, uint64_t>) {
      if (std::is_same_v<Number, double> ? std::isinf(element) && !std::isinf(number) : element < 0) {
        fail(stored.path, ": the number at byte ", stored.offset + i * sizeof(Number), " is ", number,
             ", too large for ", dtype_of<Element>());
      }
    }
  }
}

struct Format {
  Kind kind;
  int bytes;
  DType dtype;
  bool is_native;
  void (*decode)(void* destination, const Stored& stored);
};

template <class Number, class Element>
constexpr Format format(Kind kind) {
  return {kind, sizeof(Number), dtype_of<Element>(), std::is_same_v<Number, Element>,
          decode<Number, Element>};
}

constexpr Format formats[] = {
    format<Float16, float>(Kind::floating),
    format<float, float>(Kind::floating),
    format<double, float>(Kind::floating),
    format<BFloat16, BFloat16>(Kind::bfloat16),
    format<int8_t, int32_t>(Kind::signed_integer),
    format<int16_t, int32_t>(Kind::signed_integer),
    format<int32_t, int32_t>(Kind::signed_integer),
    format<int64_t, int64_t>(Kind::signed_integer),
    format<uint8_t, uint8_t>(Kind::unsigned_integer),
    format<uint16_t, int32_t>(Kind::unsigned_integer),
    format<uint32_t, int64_t>(Kind::unsigned_integer),
    format<uint64_t, int64_t>(Kind::unsigned_integer),
    format<uint8_t, bool>(Kind::boolean),
};

const Format& format_of(StoredType type) {
  for (const Format& format : formats) {
    if (format.kind == type.kind && format.bytes == type.bytes) return format;
  }
  fail("numbers of this kind that take ", type.bytes, " bytes are not supported");
}

}  // namespace

DType StoredType::dtype() const {
  return format_of(*this).dtype;
}

bool StoredType::is_native() const {
  return format_of(*this).is_native && (!big_endian || bytes == 1);
}

std::string to_string(StoredType type) {
  if (type.kind == Kind::boolean || type.kind == Kind::bfloat16) return to_string(type.dtype());

  const char* family = type.kind == Kind::floating         ? "float"
                       : type.kind == Kind::signed_integer ? "int"
                                                           : "uint";
  return text(family, 8 * type.bytes);
}

void decode_elements(void* elements, const void* stored, int64_t count, StoredType type,
                     const std::string& path, int64_t offset) {
  format_of(type).decode(elements,
                         {static_cast<const std::byte*>(stored), count, type.big_endian, path, offset});
}

void read_elements(const Tensor& destination, const InputFile& file, int64_t offset, StoredType type) {
  const auto read = std::bind_front(&InputFile::read, &file);
  read_elements(destination, std::ref(read), file.path(), offset, type);
}

void read_elements(const Tensor& destination, const ByteReader& read, const std::string& path, int64_t offset,
                   StoredType type) {
  if (type.is_native()) return read(destination.raw_data(), destination.nbytes(), offset);

  // In pieces, so that a wide file needs no more memory than its tensor.
  std::byte stored[64 << 10];
  const int64_t piece = sizeof(stored) / type.bytes;
  auto* elements = static_cast<std::byte*>(destination.raw_data());

  for (int64_t first = 0; first < destination.numel(); first += piece) {
    const int64_t count = std::min(piece, destination.numel() - first);
    const int64_t start = offset + first * type.bytes;

    read(stored, count * type.bytes, start);
    decode_elements(elements + first * size_of(destination.dtype()), stored, count, type, path, start);
  }
}

Tensor read_tensor(const InputFile& file, int64_t offset, StoredType type, const Shape& shape) {
  Tensor tensor = empty(shape, {.dtype = type.dtype()});
  read_elements(tensor, file, offset, type);
  return tensor;
}

}  // namespace tandem::detail
