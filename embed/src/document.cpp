#include "document.h"

#include <algorithm>
#include <utility>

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

// Stand-ins must be replaced before any of the text is shown.
bool streams_by_token(const Attempt::Part& part) { return !part.draft || part.draft->is_plain(); }

}  // namespace

void Document::read(const std::string& text) {
  const Codec& codec = passage_.codec;
  const Call& call = passage_.call;
  const bool is_plain = !call.splits && !call.protects;
  if (is_plain || !is_utf8(text) || !pattern("nonSpace").is_in(text))
    return read(encoded(codec, text, call.plan));
  passage_.opening = text.substr(0, end_of_opening(codec, text));
  const Language target = codec.target_of(codec.split_tag(passage_.opening).first, call.plan);
  passage_.space = pattern("unspacedLanguage").is_in(lower(target.value_or(""))) ? "" : " ";
  if (call.checks) passage_.checker.emplace(codec, call.plan, target);
  passage_.masked = mask_spans(text.substr(passage_.opening.size()), codec, call);
  const std::string& mask = passage_.masked.mask;
  const Span whole{0, mask.size()};
  call.require_time();
  const auto parts = call.splits ? split_sentences(mask, call.plan.source_lang.value_or("en"))
                                 : std::vector{whole};
  rest_ = passage_.lay_out(whole, parts, [&](std::string gap, Span span) {
    Sentence& sentence = sentences_.emplace_back();
    sentence.gap = std::move(gap);
    sentence.span = span;
  });
}

void Document::read(Ids ids) {
  sentences_.emplace_back().best = std::make_unique<Attempt>(passage_, std::move(ids));
}

void Document::guarded(const std::function<void()>& action) {
  try {
    if (!error) action();
  } catch (const Stopped&) {
    throw;
  } catch (const Error& cause) {
    error = {cause.status, cause.what()};
  }
}

// Keeps the better of two finished attempts, and starts the next retry that could mend its faults.
Attempt* Document::waiting_attempt(Sentence& sentence) {
  const auto& remedies = rules().at("retries");
  for (;;) {
    Attempt& latest = sentence.retry ? *sentence.retry : *sentence.best;
    if (latest.is_waiting()) return &latest;
    if (latest.faults().size() < sentence.best->faults().size()) sentence.best.swap(sentence.retry);
    sentence.retry.reset();
    const Warnings faults = sentence.best->faults();
    if (faults.empty() || sentence.remedies == remedies.size()) return nullptr;
    const auto remedy = std::next(remedies.begin(), sentence.remedies++);
    const auto applies = [&](const std::string& code) { return faults.count(code); };
    if (std::none_of(remedy->begin(), remedy->end(), applies)) continue;
    std::vector parts{sentence.span};
    sentence.beams = 1;
    if (remedy.key() == "numbers") {
      sentence.numbers = sentence.best->changed_numbers;
    } else if (remedy.key() == "beams") {
      sentence.beams = rules().at("checks").at("retryBeams");
      if (sentence.beams <= passage_.call.plan.beams) continue;
    } else {
      parts = halves(passage_.masked.mask, sentence.span, {"longClauseEnd"});
      if (parts.empty() || faults.count("divided")) continue;
    }
    sentence.retry = std::make_unique<Attempt>(passage_, sentence.span, parts, sentence.numbers);
  }
}

std::vector<Document::Query> Document::next_queries(size_t index) {
  Sentence& sentence = sentences_[index];
  Attempt* attempt = passage_.call.on_token ? nullptr : waiting_attempt(sentence);
  if (!attempt) return {};
  std::vector<Query> queries;
  for (auto part = attempt->parts.begin(); part != attempt->parts.end(); ++part) {
    if (!part->source.empty())
      queries.push_back({index, part, std::max(sentence.beams, passage_.call.plan.beams)});
  }
  sentence.unanswered = queries.size();
  return queries;
}

std::vector<Document::Query> Document::prepare() {
  Sentence& sentence = sentences_[prepared_];
  if (!sentence.best) {
    sentence.best =
        std::make_unique<Attempt>(passage_, sentence.span, std::vector{sentence.span}, Numbers());
  }
  return next_queries(prepared_++);
}

std::vector<Document::Query> Document::accept(const Query& query, Result result) {
  Sentence& sentence = sentences_[query.sentence];
  (sentence.retry ? sentence.retry : sentence.best)->accept(query.part, std::move(result));
  if (--sentence.unanswered) return {};
  return next_queries(query.sentence);
}

std::optional<Document::Query> Document::stream(const Emit& emit) {
  for (; cursor_.sentence < sentences_.size(); cursor_ = {cursor_.sentence + 1, {}, 0}) {
    Sentence& sentence = sentences_[cursor_.sentence];
    if (!cursor_.part) {
      if (!sentence.gap.empty()) emit(-1, sentence.gap);
      cursor_.part = sentence.best->parts.begin();
    }
    for (auto& part = *cursor_.part; part != sentence.best->parts.end(); ++part) {
      if (!part->source.empty()) {
        sentence.unanswered = 1;
        return Query{cursor_.sentence, part, 1};
      }
      stream_rest(*part, emit);
    }
  }
  if (!rest_.empty()) emit(-1, rest_);
  return {};
}

void Document::stream_token(const Ids& ids, const Emit& emit) {
  if (!streams_by_token(**cursor_.part)) return;
  const Codec& codec = passage_.codec;
  const Call& call = passage_.call;
  const std::string text = codec.decode(ids, call.plan, /*mark_unknown=*/!call.raw);
  const size_t sent = cursor_.sent;
  cursor_.sent = std::max(sent, settled_length(text, codec.manifest.target.clean_up_spaces));
  emit(ids.back(), text.substr(std::min(sent, text.size()), cursor_.sent - sent));
}

void Document::stream_rest(const Attempt::Part& part, const Emit& emit) {
  const std::string& text = part.outputs.empty() ? part.copy : part.outputs[0].text;
  if (!streams_by_token(part) && !part.outputs.empty()) {
    for (const int64_t id : part.outputs[0].ids) emit(id, "");
  }
  const size_t sent = std::exchange(cursor_.sent, 0);
  if (text.size() > sent) emit(-1, text.substr(sent));
}

Result Document::result() const {
  if (error) {
    Result failed;
    failed.error = error;
    return failed;
  }
  Result best = nth_best(0);
  size_t count = 1;
  for (const Sentence& sentence : sentences_) {
    for (const auto& part : sentence.best->parts) count = std::max(count, part.outputs.size());
  }
  for (size_t n = 1; n < count; ++n) best.alternatives.each.push_back(nth_best(n));
  return best;
}

// The score is the sentences' mean. A sentence with fewer outputs gives its best.
Result Document::nth_best(size_t n) const {
  Result whole;
  whole.warnings = passage_.masked.warnings;
  size_t sentences = 0;
  for (const Sentence& sentence : sentences_) {
    whole.text += sentence.gap;
    whole.warnings.insert(sentence.best->warnings.begin(), sentence.best->warnings.end());
    for (const auto& part : sentence.best->parts) {
      whole.text += part.copy;
      if (part.outputs.empty()) continue;
      const Result& output = part.outputs[n < part.outputs.size() ? n : 0];
      whole.text += output.text;
      whole.ids.insert(whole.ids.end(), output.ids.begin(), output.ids.end());
      whole.score += output.score;
      whole.truncated |= output.truncated || part.is_cut;
      whole.warnings.insert(output.warnings.begin(), output.warnings.end());
      ++sentences;
    }
  }
  whole.text += rest_;
  whole.score /= std::max<size_t>(sentences, 1);
  for (const auto& [code, meaning] : rules().at("warnings").items()) {
    if (!whole.warnings.count(code)) continue;
    whole.listed_warnings += (whole.listed_warnings.empty() ? "" : " ") + code;
  }
  return whole;
}

}  // namespace seqport
