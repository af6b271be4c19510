#include <charconv>
#include <cstdio>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/kernels/loss.h>
#include <tandem/core/internal/kernels/routing.h>
#include <tandem/core/internal/running_module.h>

namespace tandem {

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::float32: return "float32";
    case DType::bfloat16: return "bfloat16";
    case DType::int64: return "int64";
    case DType::int32: return "int32";
    case DType::uint8: return "uint8";
    case DType::boolean: return "bool";
  }
  return "an unknown dtype";
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : "cuda:" + std::to_string(device.index());
}

std::string to_string(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape)
    sizes += detail::text(sizes.empty() ? "" : ", ", size);
  return detail::text("[", sizes, "]");
}

namespace detail {

std::string joined_parts(std::initializer_list<TextPart> parts) {
  std::string joined;
  for (const TextPart& part : parts)
    joined += part.text();
  return joined;
}

void fail_with_parts(std::initializer_list<TextPart> parts) {
  throw Error(joined_parts(parts) + in_running_module());
}

std::string number_text(double value) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

std::string bytes_text(int64_t bytes) {
  if (bytes < 1024) return text(bytes, " bytes");

  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  while (amount >= 1024) {
    amount /= 1024;
    ++prefix;
  }

  char digits[32];
  std::snprintf(digits, sizeof(digits), "%.1f %ciB", amount, *prefix);
  return digits;
}

std::string overflow_message() {
  return "ids were changed on the GPU without Tandem's knowledge, and now need more rows than were counted; "
         "a kernel that writes a tensor must take its address from mutable_data";
}

std::string bad_id_message(int64_t id, int64_t table_rows) {
  return text("embedding: id ", id, " is out of range for a table of ", table_rows, " rows");
}

std::string bad_index_message(const char* op, int64_t index, int64_t length) {
  return text(op, ": index ", index, " is out of range for a size of ", length);
}

std::string bad_offset_message(int64_t offset, int64_t slots) {
  return text("embedding_bag: the offset ", offset, " is out of order; offsets start at 0, never fall, and ",
              "stay within the ", slots, " ids");
}

std::string bad_label_message(int64_t label, int64_t classes) {
  return text("cross_entropy: label ", label, " is out of range for ", classes, " classes",
              label == -100 ? "; to ignore it, as PyTorch does, give {.ignore_index = -100}" : "");
}

}  // namespace detail
}  // namespace tandem
