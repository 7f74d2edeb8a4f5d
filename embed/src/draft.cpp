#include "draft.h"

#include <algorithm>

#include "text.h"

namespace seqport {
namespace {

std::string in_sentence_case(std::string_view text) {
  std::vector<Edit> edits;
  for (const Match& match : pattern("toLowerCase").all(text)) {
    if (match.groups[0]) edits.push_back({match, lower(match.of(text))});
  }
  return edited(text, edits);
}

// Joins wrapped lines, and respells the quotes and dashes that the vocabulary lacks.
std::vector<Edit> tidying(std::string_view mask, const Spelling& spelling, const Call& call) {
  std::vector<Edit> edits;
  for (const Match& match : pattern("untidy").all(mask)) {
    if (match.groups[0] || match.groups[1]) {
      if (call.splits) edits.push_back({match, match.groups[1] ? " " : ""});
    } else if (call.protects) {
      edits.push_back(
          {match, match.groups[2] ? "'" : spelling.respelled(std::string(match.of(mask)))});
    }
  }
  return edits;
}

}  // namespace

Draft::Draft(std::string_view text, std::string_view mask, std::vector<Span> spans,
             const std::vector<size_t>& forms, const Spelling& spelling, const Call& call)
    : text_(text),
      mask_(mask),
      spans_(std::move(spans)),
      accelerator_(mask.find(mask_of("accelerator"))),
      in_capitals_(call.protects && pattern("inCapitals").is_in(mask)) {
  choose_stand_ins(forms);
  std::vector<Edit> edits = tidying(mask, spelling, call);
  for (size_t n = 0; n < spans_.size(); ++n) {
    const Span span = spans_[n];
    edits.push_back({span, (is_glued_before(span) ? " " : "") + stand_ins_[n] +
                               (is_glued_after(span) ? " " : "")});
  }
  if (accelerator_ != mask.npos) edits.push_back({{accelerator_, accelerator_ + 1}, ""});
  given = edited(in_capitals_ ? in_sentence_case(mask) : std::string(mask), edits);
}

std::vector<Fate> Draft::restore(std::string& output) const {
  if (in_capitals_) output = upper(output);
  const auto found = find(output);
  std::vector<Fate> fates;
  std::map<size_t, size_t> in_order;  // of the spans that were found, by their places
  for (size_t n = 0; n < spans_.size(); ++n) {
    if (found[n]) in_order[found[n]->start] = n;
    fates.push_back(!found[n] || is_invented(spans_[n], output) ? Fate::kLost : Fate::kKept);
    for (size_t later = n + 1; later < spans_.size() && fates[n] == Fate::kKept; ++later) {
      const bool is_before = found[later] && found[later]->start < found[n]->start;
      if (is_before && keeps_order(spans_[later]) && keeps_order(spans_[n]))
        fates[n] = Fate::kOvertaken;
    }
  }
  std::vector<Edit> edits;
  for (const auto& [_, n] : in_order) {
    auto [start, end] = *found[n];
    const size_t covered = edits.empty() ? 0 : edits.back().end;
    while (is_glued_before(spans_[n]) && start > covered && output[start - 1] == ' ') --start;
    while (is_glued_after(spans_[n]) && output[end] == ' ') ++end;
    edits.push_back({{start, end}, std::string(spans_[n].of(text_))});
  }
  if (accelerator_ != text_.npos) edits.push_back(accelerating(output));
  output = edited(output, edits);
  return fates;
}

// A stand-in occurs nowhere else in its sentence.
void Draft::choose_stand_ins(const std::vector<size_t>& forms) {
  std::set<std::string> taken{""};
  for (const Match& match : pattern("standIn").all(spans_.empty() ? "" : mask_))
    taken.insert(upper(match.of(mask_)));
  for (size_t n = 0; n < spans_.size(); ++n) {
    const bool is_number = pattern("holdsNumber").is_in(spans_[n].of(text_));
    const std::string kind = rules().at("standIns").at(is_number ? "number" : "usual").at(forms[n]);
    std::string stand_in;
    for (size_t number = 1; taken.count(stand_in); ++number)
      stand_in = replaced(kind, "{}", std::to_string(number));
    taken.insert(stand_in);
    stand_ins_.push_back(stand_in);
  }
}

bool Draft::keeps_order(Span span) const {
  return pattern("keepsOrder").is_in(span.of(mask_)) || pattern("unnumbered").is_in(span.of(text_));
}

// A placeholder that the model wrote by itself would stand twice.
bool Draft::is_invented(Span span, std::string_view output) const {
  const std::string_view text = span.of(text_);
  return output.find(text) != output.npos && given.find(text) == given.npos &&
         pattern("syntax").is_in(text);
}

// A stand-in must be there exactly once.
std::vector<std::optional<Span>> Draft::find(std::string_view output) const {
  std::multimap<std::string, Span> written;
  for (const Match& match : pattern("standIn").all(output))
    written.emplace(upper(match.of(output)), match);
  std::vector<std::optional<Span>> found(spans_.size());
  for (size_t n = 0; n < spans_.size(); ++n) {
    if (written.count(stand_ins_[n]) == 1) found[n] = written.find(stand_ins_[n])->second;
  }
  return found;
}

// The mark goes before the same letter, or else the first, or else at the end, as in "(&F)".
Edit Draft::accelerating(std::string_view output) const {
  const std::string mark{text_[accelerator_]};
  const std::string_view key = first_character(text_.substr(accelerator_ + 1));
  std::optional<size_t> first;
  for (const Match& letter : pattern("acceleratorKey").all(output)) {
    if (!letter.groups[0]) continue;
    if (lower(letter.of(output)) == lower(key)) return {{letter.start, letter.start}, mark};
    if (!first) first = letter.start;
  }
  if (first) return {{*first, *first}, mark};
  const size_t end = pattern("labelEnd").all(output).at(0).start;
  return {{end, end}, "(" + mark + upper(key) + ")"};
}

}  // namespace seqport
