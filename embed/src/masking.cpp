#include "masking.h"

#include "lasting.h"
#include "rules.h"

namespace seqport {
namespace {

struct Rule {
  Pattern pattern;
  std::string mask, prose;
};

const std::vector<Rule>& span_rules() {
  static const auto& all = lasting([] {
    std::vector<Rule> found;
    for (const auto& rule : rules().at("spans"))
      found.push_back({compiled(rule.at("pattern")), rule.at("mask"), rule.value("prose", "")});
    return found;
  }());
  return all;
}

void cover_matches(std::string& mask, const char* name, const char* kind) {
  for (const Match& match : pattern(name).all(mask)) cover(mask, match, kind);
}

// If a pattern has groups, they are the spans, and what lies between them is text.
void apply(const Rule& rule, Masked& masked) {
  for (const Match& match : rule.pattern.all(masked.mask)) {
    if (match.groups.empty()) cover(masked.mask, match, rule.mask);
    for (const auto& group : match.groups) {
      if (group) cover(masked.mask, *group, rule.mask);
    }
    if (!rule.prose.empty() && pattern(rule.prose).is_in(match.of(masked.text)))
      masked.warnings.insert("not_translated");
  }
}

// A text without words stays as it is.
void drop_invisible(Masked& masked) {
  std::vector<Edit> edits;
  for (const Match& match : pattern("invisible").all(masked.mask)) edits.push_back({match, ""});
  if (edits.empty() || !pattern("letter").is_in(masked.mask)) return;
  masked.text = edited(masked.text, edits);
  masked.mask = edited(masked.mask, edits);
}

void cover_unspellable(Masked& masked, const Spelling& spelling) {
  for (const Span word : spelling.lost_words(masked.mask)) cover(masked.mask, word, "symbol");
  for (const Match& run : pattern("symbols").all(masked.mask)) {
    if (!pattern("alphanumeric").is_in(run.of(masked.text))) continue;
    cover(masked.mask, run, "copy");
    if (pattern("ordinaryWord").is_in(run.of(masked.text))) masked.warnings.insert("copied_word");
  }
}

// A span that lies within added tokens, such as <sep>, is the model's to read.
void release_own_tokens(Masked& masked, const Tokenizer& tokenizer) {
  std::string tokens = masked.text;
  for (size_t at = 0; at < tokens.size();) {
    const AddedToken* token = tokenizer.added_at(std::string_view(masked.text).substr(at));
    if (token) cover(tokens, {at, at + token->text.size()}, "copy");
    at += token ? token->text.size() : 1;
  }
  for (const Match& span : pattern("span").all(masked.mask)) {
    if (!pattern("unmasked").is_in(span.of(tokens)))
      masked.mask.replace(span.start, span.end - span.start, span.of(masked.text));
  }
}

}  // namespace

void cover(std::string& mask, Span span, const std::string& kind) {
  std::fill(mask.begin() + span.start, mask.begin() + span.end, mask_of(kind));
}

Masked mask_spans(const std::string& text, const Codec& codec, const Call& call) {
  Masked masked{text, text, {}};
  cover_matches(masked.mask, "reserved", "copy");
  if (call.protects) {
    if (pattern("mayHoldSpan").is_in(text)) {
      for (const Rule& rule : span_rules()) {
        call.require_time();
        apply(rule, masked);
      }
    }
    for (const Pattern& own : call.patterns) {
      for (const Match& match : own.all(text)) cover(masked.mask, match, "copy");
    }
    drop_invisible(masked);
    cover_unspellable(masked, codec.spelling);
    release_own_tokens(masked, codec.source);
  }
  if (pattern("reserved").is_in(masked.mask)) {
    if (pattern("touchedWord").is_in(masked.mask)) masked.warnings.insert("copied_word");
    cover_matches(masked.mask, "touchedCopy", "copy");
    cover_matches(masked.mask, "touchedSymbol", "symbol");
  }
  return masked;
}

}  // namespace seqport
