#pragma once

#include <algorithm>
#include <memory>
#include <vector>

namespace tandem::detail {

/// Which CUDA graphs leave a gradient in a leaf. A replay writes it and tells the host nothing, so this is
/// how a leaf learns that what it knows of its gradient is out of date.
class GraphWrites {
 public:
  /// From Runtime::last_launch. Null stands for work that is not captured.
  using Graph = std::shared_ptr<const uint64_t>;

  /// After the gradient was added to, or discarded.
  void note(Graph author, bool leaves_gradient) {
    if (!author && graphs_.empty() && !author_) return;

    std::erase_if(graphs_, [&](const Graph& graph) { return graph == author || graph.use_count() == 1; });
    if (author && leaves_gradient) graphs_.push_back(author);

    author_ = std::move(author);
    noted_at_ = newest_launch();
  }

  bool was_captured() const { return author_ != nullptr; }

  /// Whether the last to write the gradient was a replay, and not of the work that was noted last.
  bool is_overtaken() const { return newest_launch() > std::max(noted_at_, author_ ? *author_ : 0); }

 private:
  uint64_t newest_launch() const {
    uint64_t newest = 0;
    for (const Graph& graph : graphs_) {
      newest = std::max(newest, *graph);
    }
    return newest;
  }

  std::vector<Graph> graphs_;
  Graph author_;
  uint64_t noted_at_ = 0;
};

}  // namespace tandem::detail
