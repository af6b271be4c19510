#pragma once

#include <map>
#include <string>
#include <vector>

namespace tandem::detail {

/// The labels of one or more files. One from a line that may be no row, such as a header, must occur in a
/// line that certainly is one too.
class Labels {
 public:
  /// Refuses labels such as "spam" and "Spam.", which were most likely meant as one class.
  void add(const std::string& label, const std::string& path, int64_t line);

  // For a label that has been added.
  void confirm(const std::string& label) { labels_.at(label).is_confirmed = true; }
  void doubt(const std::string& label, const std::string& message);

  int64_t size() const { return std::ssize(labels_); }
  bool contains(const std::string& label) const { return labels_.contains(label); }

  /// Throws the doubt about any label that was never confirmed.
  std::vector<std::string> sorted() const;

 private:
  struct Standing {
    bool is_confirmed = false;
    std::string doubt;
  };

  struct Use {
    std::string label;
    std::string path;
    int64_t line;
  };

  std::map<std::string, Standing> labels_;
  std::map<std::string, Use> first_uses_;  ///< By what is left of a label without its case.
};

}  // namespace tandem::detail
