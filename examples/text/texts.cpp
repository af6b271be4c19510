#include "texts.h"

namespace tandem::examples {
namespace {

/// The place of the text that is held out of the ten number `group`, or one beyond them.
int64_t held_out_place(int64_t group, int64_t size, HoldingOut way) {
  constexpr int64_t ten = Texts::held_out_every;
  if (way == HoldingOut::tenth || group == size / ten) return group * ten + ten - 1;

  // Every hundred texts use each of the ten positions once, from a start that has no period.
  uint64_t start = group / ten * uint64_t{0x9e3779b97f4a7c15};
  start = (start ^ start >> 32) * 0xd6e8feb86659fd93 >> 32;
  return group * ten + static_cast<int64_t>((start + group) % ten);
}

}  // namespace

std::string to_string(HoldingOut holding_out) {
  return holding_out == HoldingOut::tenth ? "every tenth line" : "one line in ten, staggered";
}

bool Texts::is_held_out(int64_t place, int64_t size, HoldingOut way) {
  return place == held_out_place(place / held_out_every, size, way);
}

int64_t Texts::size() const {
  const int64_t held_out = corpus_.size() / held_out_every;
  return is_held_out_ ? held_out : corpus_.size() - held_out;
}

void Texts::read(int64_t first, int64_t count, const data::Corpus::Visitor& visit) const {
  if (count == 0) return;

  int64_t place = place_in_corpus(first);
  const int64_t end = place_in_corpus(first + count - 1) + 1;

  corpus_.read(place, end - place, [&](std::string_view text, int64_t label) {
    if (is_held_out(place++, corpus_.size(), way_) == is_held_out_) visit(text, label);
  });
}

int64_t Texts::place_in_corpus(int64_t index) const {
  if (is_held_out_) return held_out_place(index, corpus_.size(), way_);

  const int64_t group = index / (held_out_every - 1);
  const int64_t place = index + group;
  return place < held_out_place(group, corpus_.size(), way_) ? place : place + 1;
}

}  // namespace tandem::examples
