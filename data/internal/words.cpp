// Normalising turns symbols into letters and digits, and drops U+200B. So a text is first parted into runs
// where its words certainly end, and each run is normalised and split by itself.

#include <algorithm>
#include <string>

#include <utf8proc.h>

#include <tandem/data/internal/unicode.h>
#include <tandem/data/internal/words.h>

namespace tandem::detail {
namespace {

bool is_word_character(int32_t code, bool is_first) {
  if (code < 0x80) return (code >= 'a' && code <= 'z') || (code >= '0' && code <= '9');

  const utf8proc_category_t category = utf8proc_category(code);
  if (category == UTF8PROC_CATEGORY_ME) return false;  // a frame, as of a keycap
  if (category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC) return !is_first;

  // Letters, marks and numbers are the first categories.
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

bool is_ideograph(int32_t code) {
  return (code >= 0x3400 && code <= 0x9FFF) || (code >= 0x20000 && code <= 0x3FFFF);
}

void split_run(std::string_view run, const WordVisitor& visit) {
  const std::string folded = case_folded(run);
  const std::string_view all = folded;
  size_t start = 0;

  for (size_t at = 0; at < all.size();) {
    const Character next = first_character(all.substr(at));
    const bool in_word = is_word_character(next.code, at == start);

    if (!in_word || is_ideograph(next.code)) {
      if (at > start) visit(all.substr(start, at - start));
      if (in_word) visit(all.substr(at, next.bytes));
      start = at + next.bytes;
    }
    at += next.bytes;
  }
  if (start < all.size()) visit(all.substr(start));
}

enum class RunKind {
  plain,
  symbols,  ///< They may spell words of their own, as ㎏ and ½ do.
  gap,
};

RunKind run_kind(int32_t code, int32_t previous, RunKind current) {
  constexpr int32_t zero_width_space = 0x200B;

  if (code < 0x80) return RunKind::plain;
  if (code == zero_width_space) return RunKind::gap;

  const utf8proc_property_t& property = *utf8proc_get_property(code);
  if (property.decomp_type == 0 || property.category < UTF8PROC_CATEGORY_NO) return RunKind::plain;

  const bool is_raised = property.decomp_type == UTF8PROC_DECOMP_TYPE_SUPER;
  const bool is_lowered = property.decomp_type == UTF8PROC_DECOMP_TYPE_SUB;

  // ™ is no more a word than ® is.
  if (property.category != UTF8PROC_CATEGORY_NO) return is_raised ? RunKind::gap : RunKind::symbols;

  // m² and H₂O are words, but 10² is not 102.
  const bool follows_digit = utf8proc_category(previous) == UTF8PROC_CATEGORY_ND;
  return (is_raised || is_lowered) && !follows_digit && current != RunKind::symbols ? RunKind::plain
                                                                                    : RunKind::symbols;
}

}  // namespace

void for_each_word(std::string_view text, const WordVisitor& visit) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; }))
    return split_run(text, visit);

  RunKind current = RunKind::plain;
  int32_t previous = ' ';
  size_t start = 0;

  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (next.bytes < 0) return split_run(text.substr(start), visit);  // which refuses it

    if (const RunKind kind = run_kind(next.code, previous, current); kind != current) {
      if (current != RunKind::gap) split_run(text.substr(start, at - start), visit);
      current = kind;
      start = at;
    }
    previous = next.code;
    at += next.bytes;
  }
  if (current != RunKind::gap) split_run(text.substr(start), visit);
}

}  // namespace tandem::detail
