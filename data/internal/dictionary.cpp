#include <utility>

#include <tandem/core/factories.h>
#include <tandem/data/internal/dictionary.h>

namespace tandem::detail {

Dictionary::Dictionary(std::vector<std::string> texts) : texts_(std::move(texts)) {
  ids_.reserve(texts_.size());
  for (int64_t id = 0; id < std::ssize(texts_); ++id) {
    ids_.emplace(texts_[id], id);
  }
}

const std::string* Dictionary::repeated() const {
  for (int64_t id = 0; ids_.size() < texts_.size(); ++id) {
    if (find(texts_[id]) != id) return &texts_[id];
  }
  return nullptr;
}

Tensor texts_as_tensor(const std::vector<std::string>& texts) {
  std::vector<uint8_t> bytes;

  for (const std::string& text : texts) {
    bytes.insert(bytes.end(), text.begin(), text.end());
    bytes.push_back(0);
  }
  return tensor(bytes);
}

std::optional<std::vector<std::string>> texts_in_tensor(const Tensor& bytes) {
  if (bytes.dtype() != DType::uint8 || bytes.dim() != 1) return std::nullopt;

  std::vector<std::string> texts;
  std::string text;

  for (const uint8_t byte : bytes.to_vector<uint8_t>()) {
    byte == 0 ? texts.push_back(std::exchange(text, "")) : text.push_back(static_cast<char>(byte));
  }
  return text.empty() ? std::optional(std::move(texts)) : std::nullopt;
}

}  // namespace tandem::detail
