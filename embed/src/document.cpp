#include "document.h"

#include <algorithm>

#include "splitting.h"
#include "text.h"

namespace seqport {
namespace {

// A character's bytes may be incomplete, and cleaning up may yet remove the last two spaces.
size_t settled_length(std::string_view text, bool cleans_up) {
  for (int spaces = cleans_up ? 2 : 0; spaces--;)
    text = text.substr(0, text.find(' ') == text.npos ? text.size() : text.rfind(' '));
  while (text.size() >= 3 && text.substr(text.size() - 3) == "\ufffd") text.remove_suffix(3);
  return text.size();
}

// A language tag, and tokens such as <formal>, that begin a text apply to all of it.
size_t end_of_opening(const Codec& codec, const std::string& text) {
  for (size_t end = codec.split_tag(text).first.size();;) {
    const size_t next = end + pattern("blank").at(std::string_view(text).substr(end), 0)->end;
    const AddedToken* token = codec.source.added_at(std::string_view(text).substr(next));
    if (!token || !(token->special || pattern("markupToken").is_in(token->text)))
      return end ? next : 0;
    end = next + token->text.size();
  }
}

Ids encoded(const Codec& codec, const std::string& whole, const Plan& plan) {
  const auto [tag, text] = codec.split_tag(whole);
  return codec.encode(tag, text, plan);
}

bool is_echo(std::string_view output, const std::string& given) {
  output.remove_prefix(std::min(output.find_first_not_of(' '), output.size()));
  return output.substr(0, output.find_last_not_of(' ') + 1) == given &&
         pattern("plainWords").is_in(given);
}

}  // namespace

void Document::read(const std::string& text) {
  if ((!call_.splits && !call_.protects) || !pattern("nonSpace").is_in(as_valid_utf8(text)))
    return read(encoded(codec_, text, call_.plan));
  opening_ = text.substr(0, end_of_opening(codec_, text));
  const Language target = codec_.target_of(codec_.split_tag(opening_).first, call_.plan);
  space_ = pattern("unspacedLanguage").is_in(lower(target.value_or(""))) ? "" : " ";
  masked_ = mask_spans(text.substr(opening_.size()), codec_, call_);
  const Span whole{0, masked_.text.size()};
  const std::string language = call_.plan.source_lang.value_or("en");
  add_parts(parts_.end(), whole,
            call_.splits ? split_sentences(masked_.mask, language) : std::vector{whole});
}

void Document::read(Ids ids) {
  is_cut_ = codec_.fit(ids, call_.plan, call_.truncate);
  parts_.emplace_back().source = std::move(ids);
}

// Adds the sentences, and the rest of `whole` as the layout around them.
void Document::add_parts(Place before, Span whole, const std::vector<Span>& sentences) {
  size_t at = whole.start;
  for (const Span untrimmed : sentences) {
    const auto span = trimmed(masked_.mask, untrimmed);
    if (!span) continue;
    const Span gap{at, span->start};
    const bool is_inner = at > whole.start && pattern("innerGap").is_in(gap.of(masked_.mask));
    parts_.emplace(before)->copy = is_inner ? space_ : gap.of(masked_.text);
    const Place sentence = parts_.emplace(before);
    sentence->span = *span;
    for (const Span each : pattern("span").all(span->of(masked_.mask)))
      sentence->spans.push_back(each);
    sentence->forms.resize(sentence->spans.size());
    prepare(sentence);
    at = span->end;
  }
  parts_.emplace(before)->copy = Span{at, whole.end}.of(masked_.text);
}

// Gives a sentence its source, or leaves it empty and adds its parts after it.
void Document::prepare(Place part) {
  call_.require_time();
  if (part->spans.size() > limit("spansInSentence")) return translate_around(part, part->spans);
  const std::string_view text = part->span.of(masked_.text), mask = part->span.of(masked_.mask);
  const std::string& given =
      part->draft.emplace(text, mask, part->spans, part->forms, codec_.spelling, call_).given;
  const size_t most = codec_.manifest.source_limit;
  const bool may_divide = call_.splits && !call_.truncate;
  const bool is_far_over =
      may_divide && count_characters(given) > limit("charactersInToken") * most;
  Ids source = is_far_over ? Ids() : encoded(codec_, opening_ + given, call_.plan);
  if (may_divide && (is_far_over || source.size() > most)) {
    if (const auto two = halves(masked_.mask, part->span); !two.empty()) {
      masked_.warnings.insert("divided");
      part->draft.reset();
      return add_parts(std::next(part), part->span, two);
    }
    source = encoded(codec_, opening_ + given, call_.plan);
  }
  is_cut_ |= codec_.fit(source, call_.plan, call_.truncate);
  if (source.empty()) part->copy = text;
  part->source = std::move(source);
}

// An alternative that fails a span is left out.
void Document::accept(Place part, Result result) {
  part->source.clear();
  if (result.error) {
    if (!error) error = result.error;
    return;
  }
  std::vector<Result> outputs = std::exchange(result.alternatives.each, {});
  outputs.insert(outputs.begin(), std::move(result));
  const bool was_repeated = part->draft && is_echo(outputs[0].text, part->draft->given);
  for (Result& output : outputs) {
    const auto fates = part->draft ? part->draft->restore(output.text) : std::vector<Fate>();
    if (fates == std::vector(fates.size(), Fate::kKept)) {
      part->outputs.push_back(std::move(output));
    } else if (part->outputs.empty()) {
      return retry(part, fates);
    }
  }
  if (was_repeated) masked_.warnings.insert("not_translated");
}

// A span that was only overtaken stays in its part, which ends with it.
void Document::retry(Place part, const std::vector<Fate>& fates) {
  bool may_retry = ++part->attempts < limit("attempts");
  std::vector<Span> cuts;
  for (size_t n = 0; n < fates.size(); ++n) {
    if (fates[n] == Fate::kKept) continue;
    may_retry &= ++part->forms[n] < rules().at("standIns").at("usual").size();
    const auto [start, end] = part->spans[n];
    cuts.push_back({fates[n] == Fate::kOvertaken ? end : start, end});
  }
  try {
    may_retry ? prepare(part) : translate_around(part, cuts);
  } catch (const Stopped&) {
    throw;
  } catch (const Error& cause) {
    fail(cause);
  }
}

void Document::translate_around(Place part, const std::vector<Span>& cuts) {
  std::vector<Span> between{part->span};
  for (const Span cut : cuts) {
    between.back().end = part->span.start + cut.start;
    between.push_back({part->span.start + cut.end, part->span.end});
  }
  masked_.warnings.insert("translated_around");
  add_parts(std::next(part), part->span, between);
}

void Document::translate(std::list<Document>& documents, const Model& model, const Call& call) {
  for (;;) {
    std::vector<std::pair<Document*, Place>> waiting;
    std::vector<Ids> sources;
    for (Document& document : documents) {
      for (Place part = document.parts_.begin(); part != document.parts_.end(); ++part) {
        if (document.error || part->source.empty()) continue;
        waiting.emplace_back(&document, part);
        sources.push_back(part->source);
      }
    }
    if (waiting.empty()) return;
    std::vector<Result> results = model(sources, call);
    for (size_t i = 0; i < waiting.size(); ++i)
      waiting[i].first->accept(waiting[i].second, std::move(results[i]));
  }
}

void Document::stream(const Model& model, const Emit& emit) {
  for (Place part = parts_.begin(); part != parts_.end(); ++part) {
    const bool is_live = !part->draft || part->draft->is_plain();
    size_t sent = 0;
    Call own = call_;
    const auto on_step = [&](const Ids& ids) {
      const std::string text = codec_.decode(ids, call_.plan, /*mark_unknown=*/!call_.raw);
      const size_t settled =
          std::max(sent, settled_length(text, codec_.manifest.target.clean_up_spaces));
      emit(ids.back(), text.substr(std::min(sent, text.size()), settled - sent));
      sent = settled;
    };
    if (is_live) own.on_step = on_step;
    while (!error && !part->source.empty()) accept(part, model({part->source}, own)[0]);
    if (error) return;
    const std::string& text = part->outputs.empty() ? part->copy : part->outputs[0].text;
    if (!is_live && !part->outputs.empty()) {
      for (const int64_t id : part->outputs[0].ids) emit(id, "");
    }
    if (text.size() > sent) emit(-1, text.substr(sent));
  }
}

Result Document::result() const {
  if (error) {
    Result failed;
    failed.error = error;
    return failed;
  }
  Result best = nth_best(0);
  size_t count = 1;
  for (const Part& part : parts_) count = std::max(count, part.outputs.size());
  for (size_t n = 1; n < count; ++n) best.alternatives.each.push_back(nth_best(n));
  return best;
}

// The score is the sentences' mean. A sentence with fewer outputs gives its best.
Result Document::nth_best(size_t n) const {
  Result whole;
  whole.truncated = is_cut_;
  whole.warnings = masked_.warnings;
  size_t sentences = 0;
  for (const Part& part : parts_) {
    whole.text += part.copy;
    if (part.outputs.empty()) continue;
    const Result& output = part.outputs[n < part.outputs.size() ? n : 0];
    whole.text += output.text;
    whole.ids.insert(whole.ids.end(), output.ids.begin(), output.ids.end());
    whole.score += output.score;
    whole.truncated |= output.truncated;
    whole.warnings.insert(output.warnings.begin(), output.warnings.end());
    ++sentences;
  }
  whole.score /= std::max<size_t>(sentences, 1);
  for (const auto& [code, meaning] : rules().at("warnings").items()) {
    if (!whole.warnings.count(code)) continue;
    whole.listed_warnings += (whole.listed_warnings.empty() ? "" : " ") + code;
  }
  return whole;
}

}  // namespace seqport
