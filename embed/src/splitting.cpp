#include "splitting.h"

#include <algorithm>

#include "rules.h"

namespace seqport {
namespace {

bool ends_sentence(std::string_view text, const Match& stop, const std::string& language) {
  if (const auto word = stop.groups[0]) {
    const bool is_abbreviation =
        abbreviations(language).count(lower(Span{word->start, word->end - 1}.of(text))) ||
        pattern("initials").at(text, stop.start);
    if (is_abbreviation && !pattern("opener").at(text, stop.end)) return false;
  }
  return !pattern("goesOn").at(text, stop.start);
}

void split_paragraph(std::string_view mask, Span paragraph, const std::string& language,
                     std::vector<Span>& sentences) {
  const std::string_view text = paragraph.of(mask);
  size_t start = 0;
  for (const Match& stop : pattern("stop").all(text)) {
    if (!ends_sentence(text, stop, language)) continue;
    const bool is_divider = stop.groups[1].has_value();
    sentences.push_back(Span{start, is_divider ? stop.start : stop.end}.shifted(paragraph.start));
    start = stop.end;
  }
  sentences.push_back({paragraph.start + start, paragraph.end});
}

}  // namespace

std::vector<Span> split_sentences(std::string_view mask, const std::string& language) {
  std::vector<Span> sentences;
  for (const Match& match : pattern("paragraph").all(mask))
    split_paragraph(mask, match.groups[0] ? *match.groups[0] : *match.groups[1], language,
                    sentences);
  return sentences;
}

size_t count_sentences(std::string_view text, const std::string& language) {
  std::vector<Span> parts;
  split_paragraph(text, {0, text.size()}, language, parts);
  return std::count_if(parts.begin(), parts.end(), [&](Span part) { return trimmed(text, part); });
}

std::vector<Span> halves(std::string_view mask, Span span,
                         const std::vector<std::string>& divisions) {
  for (const std::string& name : divisions) {
    const auto cuts = pattern(name).all(span.of(mask));
    if (cuts.empty()) continue;
    const size_t cut = span.start + cuts[cuts.size() / 2].end;
    return {{span.start, cut}, {cut, span.end}};
  }
  return {};
}

std::optional<Span> trimmed(std::string_view mask, Span span) {
  if (!pattern("letter").is_in(span.of(mask))) return {};
  return pattern("trimmed").all(span.of(mask)).at(0).shifted(span.start);
}

}  // namespace seqport
