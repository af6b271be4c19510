#include "labels.h"

#include <cmath>
#include <numeric>

#include "line_digest.h"

namespace tandem::examples {
namespace {

/// How one way of holding out treats each class.
class Tally {
 public:
  Tally(const data::Corpus& corpus, HoldingOut way)
      : size_(corpus.size()), way_(way), classes_(corpus.classes().size()) {}

  void add(int64_t place, int64_t label) {
    Class& counts = classes_[label];

    if (counts.texts++ == 0) counts.first_place = place;
    counts.held_out += Texts::is_held_out(place, size_, way_) ? 1 : 0;
    if (counts.period > 1) counts.period = std::gcd(counts.period, place - counts.first_place);
  }

  /// Pearson's statistic. For labels in random order, it is about the number of classes.
  double skew() const {
    double sum = 0;
    for (const Class& counts : classes_) {
      if (counts.texts > 0) sum += std::pow(counts.held_out - share * counts.texts, 2) / variance(counts);
    }
    return sum;
  }

  bool is_unfair() const {
    double expected_skew = 0, variance_of_skew = 0;

    for (const Class& counts : classes_) {
      const bool is_never_trained = counts.texts >= 2 && counts.held_out == counts.texts;
      const bool is_out_of_step = counts.texts >= 10 && counts.held_out == 0 && counts.period > 1;
      if (is_never_trained || is_out_of_step) return true;
      if (counts.texts == 0) continue;

      expected_skew += 1;
      variance_of_skew += 2 + (1 - 6 * share * (1 - share)) / variance(counts);
    }
    return skew() > expected_skew + 5 * std::sqrt(variance_of_skew);
  }

 private:
  static constexpr double share = 1.0 / Texts::held_out_every;

  struct Class {
    int64_t texts = 0;
    int64_t held_out = 0;
    int64_t first_place = 0;
    int64_t period =
        Texts::held_out_every;  ///< The largest divisor of ten that divides all gaps between its texts.
  };

  static double variance(const Class& counts) { return counts.texts * share * (1 - share); }

  int64_t size_;
  HoldingOut way_;
  std::vector<Class> classes_;
};

}  // namespace

LabelSurvey survey_labels(const data::Corpus& corpus, std::optional<HoldingOut> given) {
  Tally tenth(corpus, HoldingOut::tenth), staggered(corpus, HoldingOut::staggered);
  int64_t place = 0;
  LineDigest digest;

  corpus.read(0, corpus.size(), [&](std::string_view text, int64_t label) {
    tenth.add(place, label);
    staggered.add(place++, label);
    digest.add(text, corpus.classes()[label]);
  });

  const bool staggers = tenth.is_unfair() && staggered.skew() < tenth.skew();
  return {.holding_out = given.value_or(staggers ? HoldingOut::staggered : HoldingOut::tenth),
          .is_unfair = staggers && given == HoldingOut::tenth,
          .fingerprint = digest.fingerprint()};
}

}  // namespace tandem::examples
