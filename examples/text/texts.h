#pragma once

#include <tandem/data/corpus.h>

namespace tandem::examples {

/// Which of each ten texts is held out.
enum class HoldingOut {
  tenth,
  staggered,  ///< Another one in each ten, so that it does not keep step with labels that come in turn.
};

std::string to_string(HoldingOut holding_out);

/// One part of a corpus: one text in ten is held out, and the rest are for training.
class Texts {
 public:
  static constexpr int64_t held_out_every = 10;

  static Texts training(const data::Corpus& corpus, HoldingOut way = HoldingOut::tenth) {
    return {corpus, way, false};
  }
  static Texts held_out(const data::Corpus& corpus, HoldingOut way = HoldingOut::tenth) {
    return {corpus, way, true};
  }

  /// For the text number `place` of a corpus of `size`. Those after the last full ten are all for training.
  static bool is_held_out(int64_t place, int64_t size, HoldingOut way);

  int64_t size() const;

  /// As `Corpus::read`, by the numbers within this part.
  void read(int64_t first, int64_t count, const data::Corpus::Visitor& visit) const;

 private:
  Texts(data::Corpus corpus, HoldingOut way, bool is_held_out)
      : corpus_(std::move(corpus)), way_(way), is_held_out_(is_held_out) {}

  int64_t place_in_corpus(int64_t index) const;

  data::Corpus corpus_;
  HoldingOut way_;
  bool is_held_out_;
};

}  // namespace tandem::examples
