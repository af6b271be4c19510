#pragma once

#include <functional>

#include <tandem/core/internal/file.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

/// A number format in a file. Those that are not a DType are read as the nearest one: float16 and float64 as
/// float32, the narrow integers as int32, and the wide unsigned ones as int64.
struct StoredType {
  enum class Kind { floating, bfloat16, signed_integer, unsigned_integer, boolean };

  Kind kind;
  int bytes;
  bool big_endian = false;

  DType dtype() const;

  /// Its bytes are those of its dtype.
  bool is_native() const;
};

/// "float64"
std::string to_string(StoredType type);

/// Turns `count` stored numbers into elements of their dtype. The error for a value that the dtype cannot
/// hold takes them to lie at `offset` in the file `path`.
void decode_elements(void* elements, const void* stored, int64_t count, StoredType type,
                     const std::string& path, int64_t offset);

/// Fills a contiguous CPU tensor of the type's dtype with the numbers that start at `offset`.
void read_elements(const Tensor& destination, const InputFile& file, int64_t offset, StoredType type);

/// The same for a file whose bytes only `read` can give. Errors name `path`.
using ByteReader = std::function<void(void* destination, int64_t bytes, int64_t offset)>;
void read_elements(const Tensor& destination, const ByteReader& read, const std::string& path, int64_t offset,
                   StoredType type);

/// Reads a row-major array that starts at `offset`.
Tensor read_tensor(const InputFile& file, int64_t offset, StoredType type, const Shape& shape);

}  // namespace tandem::detail
