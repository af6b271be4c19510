#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <tandem/core/tensor.h>

namespace tandem::detail {

struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

/// It can be searched by a view.
template <class Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

/// Numbers texts from 0, in the order given. Of equal ones it finds the first.
class Dictionary {
 public:
  Dictionary() = default;
  explicit Dictionary(std::vector<std::string> texts);

  // Its keys point into its texts.
  Dictionary(Dictionary&&) = default;
  Dictionary& operator=(Dictionary&&) = default;

  const std::vector<std::string>& texts() const { return texts_; }

  std::optional<int64_t> find(std::string_view text) const {
    const auto found = ids_.find(text);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  /// The first text that is there twice.
  const std::string* repeated() const;

 private:
  std::vector<std::string> texts_;
  std::unordered_map<std::string_view, int64_t> ids_;
};

/// uint8, with a zero after each text.
Tensor texts_as_tensor(const std::vector<std::string>& texts);

/// Nothing if it is no such tensor.
std::optional<std::vector<std::string>> texts_in_tensor(const Tensor& bytes);

}  // namespace tandem::detail
