#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace tandem::detail {

/// Returns whether to go on.
using VectorVisitor = std::function<bool(std::string_view word, std::span<const float> vector)>;

/// Visits the vectors of a file in any VectorFormat: one or more, all finite and of one width.
void for_each_vector_in(const std::string& path, const VectorVisitor& visit);

}  // namespace tandem::detail
