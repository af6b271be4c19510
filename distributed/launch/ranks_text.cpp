#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/ranks_text.h>

namespace tandem::detail {

std::string ranks_text(const std::vector<int>& ranks) {
  std::string list = ranks.size() == 1 ? "rank " : "ranks ";

  for (size_t i = 0; i < ranks.size(); ++i) {
    if (i > 0) list += i + 1 == ranks.size() ? " and " : ", ";
    list += std::to_string(ranks[i]);
  }
  return list;
}

std::string absence_text(const std::vector<int>& missing, double seconds) {
  return text(ranks_text(missing), " did not take part within ", seconds, " s");
}

std::string texts_by_rank(const std::vector<int>& ranks, const std::vector<std::string>& texts) {
  std::string joined;

  for (auto first = texts.begin(); first != texts.end(); ++first) {
    if (std::find(texts.begin(), first, *first) != first) continue;

    std::vector<int> alike;
    for (size_t i = 0; i < texts.size(); ++i) {
      if (texts[i] == *first) alike.push_back(ranks[i]);
    }
    joined += text(joined.empty() ? "" : "; ", ranks_text(alike), ": ", *first);
  }
  return joined;
}

}  // namespace tandem::detail
