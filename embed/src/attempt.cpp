#include "attempt.h"

#include <algorithm>

#include "splitting.h"
#include "text.h"

namespace seqport {

Ids encoded(const Codec& codec, const std::string& whole, const Plan& plan) {
  const auto [tag, text] = codec.split_tag(whole);
  return codec.encode(tag, text, plan);
}

std::string Passage::lay_out(Span whole, const std::vector<Span>& parts,
                             const std::function<void(std::string, Span)>& add) const {
  size_t at = whole.start;
  for (const Span part : parts) {
    const auto sentence = trimmed(masked.mask, part);
    if (!sentence) continue;
    const Span gap{at, sentence->start};
    const bool is_inner = at > whole.start && pattern("innerGap").is_in(gap.of(masked.mask));
    add(is_inner ? space : std::string(gap.of(masked.text)), *sentence);
    at = sentence->end;
  }
  return std::string(Span{at, whole.end}.of(masked.text));
}

Attempt::Attempt(const Passage& passage, Span whole, const std::vector<Span>& sentences,
                 Numbers numbers)
    : passage_(passage), numbers_(std::move(numbers)) {
  add_parts(parts.end(), whole, sentences);
}

Attempt::Attempt(const Passage& passage, Ids source) : passage_(passage) {
  Part& part = parts.emplace_back();
  part.is_cut = passage.codec.fit(source, passage.call.plan, passage.call.truncate);
  part.source = std::move(source);
}

// An alternative that fails a span is left out.
void Attempt::accept(Place part, Result result) {
  part->source.clear();
  result.truncated |= part->is_cut;
  std::vector<Result> outputs = std::exchange(result.alternatives.each, {});
  outputs.insert(outputs.begin(), result);
  for (Result& output : outputs) {
    const auto fates = part->draft ? part->draft->restore(output.text) : std::vector<Fate>();
    if (fates == std::vector(fates.size(), Fate::kKept)) {
      part->outputs.push_back(std::move(output));
    } else if (part->outputs.empty()) {
      return draft_again(part, fates);
    }
  }
  if (passage_.checker)
    passage_.checker->check(part->draft->given, result, warnings, changed_numbers);
}

bool Attempt::is_waiting() const {
  return std::any_of(parts.begin(), parts.end(),
                     [](const Part& part) { return !part.source.empty(); });
}

Warnings Attempt::faults() const {
  Warnings faults = warnings;
  for (const Part& part : parts) {
    if (part.outputs.empty()) continue;
    if (part.outputs[0].truncated || part.outputs[0].warnings.count("empty_output"))
      faults.insert("incomplete");
  }
  return faults;
}

void Attempt::add_parts(Place before, Span whole, const std::vector<Span>& sentences) {
  const std::string rest = passage_.lay_out(whole, sentences, [&](std::string gap, Span span) {
    parts.emplace(before)->copy = std::move(gap);
    const Place part = parts.emplace(before);
    part->span = span;
    std::string& mask = part->mask = span.of(passage_.masked.mask);
    for (const Match& each :
         numbers_.empty() ? std::vector<Match>() : pattern("quantity").all(mask)) {
      if (numbers_.count(std::string(each.groups[0]->of(mask)))) cover(mask, each, "copy");
    }
    for (const Span each : pattern("span").all(mask)) part->spans.push_back(each);
    part->forms.resize(part->spans.size());
    prepare(part);
  });
  parts.emplace(before)->copy = rest;
}

// Gives a part its source, or leaves it empty and adds smaller parts after it.
void Attempt::prepare(Place part) {
  const Codec& codec = passage_.codec;
  const Call& call = passage_.call;
  call.require_time();
  if (part->spans.size() > limit("spansInSentence")) return translate_around(part, part->spans);
  const std::string_view text = part->span.of(passage_.masked.text);
  const std::string& given =
      part->draft.emplace(text, part->mask, part->spans, part->forms, codec.spelling, call).given;
  const size_t most = codec.manifest.source_limit;
  const bool may_divide = call.splits && !call.truncate;
  const bool is_far_over =
      may_divide && count_characters(given) > limit("charactersInToken") * most;
  Ids source = is_far_over ? Ids() : encoded(codec, passage_.opening + given, call.plan);
  if (may_divide && (is_far_over || source.size() > most)) {
    const auto two = halves(passage_.masked.mask, part->span, rules().at("divisions"));
    if (!two.empty()) {
      warnings.insert("divided");
      part->draft.reset();
      return add_parts(std::next(part), part->span, two);
    }
    source = encoded(codec, passage_.opening + given, call.plan);
  }
  part->is_cut = codec.fit(source, call.plan, call.truncate);
  if (source.empty()) part->copy = text;
  part->source = std::move(source);
}

// A span that was only overtaken stays in its part, which ends with it.
void Attempt::draft_again(Place part, const std::vector<Fate>& fates) {
  bool has_more_forms = ++part->drafts < limit("drafts");
  std::vector<Span> cuts;
  for (size_t n = 0; n < fates.size(); ++n) {
    if (fates[n] == Fate::kKept) continue;
    has_more_forms &= ++part->forms[n] < rules().at("standIns").at("usual").size();
    const auto [start, end] = part->spans[n];
    cuts.push_back({fates[n] == Fate::kOvertaken ? end : start, end});
  }
  if (has_more_forms) return prepare(part);
  translate_around(part, cuts);
}

void Attempt::translate_around(Place part, const std::vector<Span>& cuts) {
  std::vector<Span> between{part->span};
  for (const Span cut : cuts) {
    between.back().end = part->span.start + cut.start;
    between.push_back({part->span.start + cut.end, part->span.end});
  }
  warnings.insert("translated_around");
  add_parts(std::next(part), part->span, between);
}

}  // namespace seqport
