#pragma once

#include <string>
#include <vector>

namespace tandem::detail {

/// "rank 2", or "ranks 0, 1 and 3".
std::string ranks_text(const std::vector<int>& ranks);

/// "rank 2 did not take part within 300 s"
std::string absence_text(const std::vector<int>& missing, double seconds);

/// "ranks 0 and 2: one text; rank 1: another"
std::string texts_by_rank(const std::vector<int>& ranks, const std::vector<std::string>& texts);

}  // namespace tandem::detail
