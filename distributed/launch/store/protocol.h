#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

// The wire format of torchrun's store, which ours shares. A request is an opcode and its fields, in little
// endian. A blob is a 64-bit length and that many bytes; a list of keys is a 64-bit count and blobs.
namespace tandem::detail::store_protocol {

enum class Opcode : uint8_t {
  validate = 0,      // magic
  set = 1,           // key, value
  get = 3,           // key -> value, empty if there is none
  add = 4,           // key, int64 -> int64
  check = 5,         // keys -> `yes` or `no`
  wait = 6,          // keys -> `yes`, once all are there
  cancel_wait = 12,  // -> `no`, perhaps after the wait's `yes`
  ping = 13,         // uint32 -> the same
  introduce = 100,   // ours alone: a job's name, int64 ranks -> `yes` or `no`, the store's job's int64 ranks
};

inline constexpr uint32_t magic = 0x3C85F7CE;
inline constexpr uint8_t yes = 0;
inline constexpr uint8_t no = 1;

/// For an introduction, in place of `yes`. A blob with the cause comes last.
inline constexpr uint8_t full = 2;

inline constexpr size_t max_message_bytes = 1 << 20;
inline constexpr size_t max_introduction_bytes = 4096;

template <class T>
std::string encode(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

template <class T>
T decode(std::string_view bytes) {
  T number{};
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

inline std::string blob(const std::string& bytes) {
  return encode<uint64_t>(bytes.size()) + bytes;
}

}  // namespace tandem::detail::store_protocol
