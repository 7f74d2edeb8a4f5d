#include "codec.h"

#include <algorithm>

#include "error.h"
#include "rules.h"
#include "text.h"

namespace seqport {
namespace {

constexpr size_t kLongestTag = 40;

}  // namespace

Codec::Codec(const Manifest& manifest)
    : manifest(manifest), source(manifest, manifest.source), target(manifest, manifest.target) {}

std::pair<std::string_view, std::string_view> Codec::split_tag(const std::string& text) const {
  require(takes_text(), SEQPORT_UNSUPPORTED,
          "this bundle's tokenizer cannot be read from C; translate ids instead");
  require(text.size() <= limit("textBytes"), SEQPORT_INVALID_ARGUMENT,
          "longer than 1,048,576 bytes");
  require(is_utf8(text), SEQPORT_INVALID_ARGUMENT, "not valid UTF-8");
  const std::string_view whole = text;
  if (!manifest.languages.tag_marks) return {{}, whole};
  const auto& [opening, closing] = *manifest.languages.tag_marks;
  const size_t end = whole.substr(0, kLongestTag).find(closing, opening.size());
  const bool has_tag = whole.rfind(opening, 0) == 0 && end != whole.npos;
  const size_t length = has_tag ? end + closing.size() : 0;
  return {whole.substr(0, length), whole.substr(length)};
}

// A tag is one of the model's tokens, so it must have the model's own spelling.
Language Codec::target_of(std::string_view tag, const Plan& plan) const {
  if (tag.empty()) return plan.target_lang;
  const auto& [opening, closing] = manifest.languages.tag_marks.value();
  const std::string code(tag.substr(opening.size(), tag.size() - opening.size() - closing.size()));
  require(manifest.languages.target.ids.count(code), SEQPORT_INVALID_ARGUMENT,
          "unknown language in the tag; manifest.json lists this model's codes");
  return code;
}

Ids Codec::encode(std::string_view tag, std::string_view text, const Plan& plan) const {
  Ids ids = encode_as_given(tag, text, plan);
  require(ids.empty() || !manifest.languages.tag_marks || target_of(tag, plan),
          SEQPORT_INVALID_ARGUMENT,
          "this bundle is multilingual; give target_lang, or begin the text with a language's tag");
  return ids;
}

Ids Codec::encode_as_given(std::string_view tag, std::string_view given, const Plan& plan) const {
  const std::string text(given);
  Ids ids = plan.before_source;
  if (!tag.empty())
    ids = manifest.languages.target.ids.at(*target_of(tag, plan)).before_source.value_or(ids);
  if (without_leading_space(text).empty() || source.encode(text).empty()) return {};
  for (const Ids& part : {source.encode(manifest.prefix + text), plan.after_source})
    ids.insert(ids.end(), part.begin(), part.end());
  return ids;
}

std::string Codec::decode(const Ids& ids, const Plan& plan, bool mark_unknown) const {
  return target.decode(ids, plan.keep_special_tokens, mark_unknown);
}

bool Codec::fit(Ids& ids, const Plan& plan, bool truncate) const {
  const auto is_outside = [&](int64_t id) { return id < 0 || id >= manifest.source.size; };
  require(std::none_of(ids.begin(), ids.end(), is_outside), SEQPORT_INVALID_ARGUMENT,
          "ids must be from 0 to " + std::to_string(manifest.source.size - 1));
  if (std::all_of(ids.begin(), ids.end(), [&](int64_t id) { return id == manifest.pad; }))
    ids.clear();
  const int64_t excess = int64_t(ids.size()) - manifest.source_limit;
  if (excess <= 0) return false;
  require(truncate, SEQPORT_INVALID_ARGUMENT,
          std::to_string(ids.size()) + " tokens, over this bundle's limit of " +
              std::to_string(manifest.source_limit));
  const auto closing =
      ids.end() - std::min<int64_t>(plan.after_source.size(), manifest.source_limit);
  ids.erase(closing - excess, closing);
  return true;
}

Result Codec::result_of(const Ids& source_ids, Hypothesis found, const Plan& plan,
                        bool mark_unknown) const {
  const bool ended = contains(plan.end, found.ids.back());
  Result result;
  result.truncated =
      !ended || (plan.forced_last_id && int64_t(found.ids.size()) == plan.max_new_tokens);
  if (ended) found.ids.pop_back();
  result.ids = std::move(found.ids);
  result.score = found.score;
  result.text = decode(result.ids, plan, mark_unknown);
  if (contains(source_ids, manifest.source.unknown_id.value_or(-1)))
    result.warnings.insert("unknown_source_character");
  if (contains(result.ids, manifest.target.unknown_id.value_or(-1)) ||
      result.text.find("\ufffd") != std::string::npos)
    result.warnings.insert("unknown_character");
  if (takes_text() && !result.truncated && without_leading_space(result.text).empty())
    result.warnings.insert("empty_output");
  return result;
}

}  // namespace seqport
