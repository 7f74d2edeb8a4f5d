#include "document.h"

#include "pattern.h"
#include "splitting.h"
#include "text.h"

namespace seqport {
namespace {

Result failed(const seqport_error& error) {
  Result result;
  result.error = error;
  return result;
}

// A character's bytes may be incomplete, and cleaning up may yet remove the last two spaces.
size_t settled_length(std::string_view text, bool cleans_up) {
  for (int spaces = cleans_up ? 2 : 0; spaces--;)
    text = text.substr(0, text.find(' ') == text.npos ? text.size() : text.rfind(' '));
  while (text.size() >= 3 && text.substr(text.size() - 3) == "\ufffd") text.remove_suffix(3);
  return text.size();
}

}  // namespace

Document::Document(const Translator& translator, const std::string& whole, const Call& call) {
  const auto [tag, text] = translator.codec.split_tag(whole);
  if (call.raw || !translator.manifest.translates()) {
    add(translator, translator.codec.encode(tag, text, call.plan), call);
    return;
  }
  static const Pattern letter(R"(\p{L})");
  size_t at = tag.empty() ? 0 : text.size() - without_leading_space(text).size();
  for (const auto sentence : split_sentences(text)) {
    if (!letter.find(sentence)) continue;  // it stays as it is
    layout_.back() = text.substr(at, sentence.data() - text.data() - at);
    at = end_of(sentence, text);
    add(translator, translator.codec.encode(tag, sentence, call.plan), call);
  }
  layout_.back() = text.substr(at);
}

Document::Document(const Translator& translator, Ids ids, const Call& call) {
  add(translator, std::move(ids), call);
}

void Document::add(const Translator& translator, Ids ids, const Call& call) {
  is_cut_ |= translator.codec.fit(ids, call.plan, call.truncate);
  sources.push_back(std::move(ids));
  layout_.emplace_back();
}

// Chinese and Japanese put no space between sentences, and other scripts need one.
std::string Document::gap(size_t index, const std::string& before) const {
  static const Pattern unspaced(
      R"([\p{Han}\p{Hiragana}\p{Katakana}\x{3000}-\x{303f}\x{ff00}-\x{ffef}]["”’]?\z)");
  const std::string& layout = layout_[index];
  if (!index || index == sources.size() || layout.find_first_not_of(' ') != layout.npos)
    return layout;
  return unspaced.find(before) ? "" : layout.empty() ? " " : layout;
}

// The score is the sentences' mean. A sentence with fewer outputs gives its best.
Result Document::nth_best(const Result* results, size_t n) const {
  Result whole;
  whole.truncated = is_cut_;
  whole.text = layout_[0];
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto& others = results[i].alternatives.each;
    const Result& part = n && n <= others.size() ? others[n - 1] : results[i];
    whole.text += part.text + gap(i + 1, part.text);
    whole.ids.insert(whole.ids.end(), part.ids.begin(), part.ids.end());
    whole.score += part.score / sources.size();
    whole.truncated |= part.truncated;
    for (const char* code : {"unknown_source_character", "unknown_character", "empty_output"}) {
      if (part.warnings.find(code) != part.warnings.npos) whole.warn(code);
    }
  }
  return whole;
}

Result Document::joined(const Result* results) const {
  if (error_) return failed({error_->status, error_->what()});
  size_t others = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (results[i].error) return failed(*results[i].error);
    others = std::max(others, results[i].alternatives.each.size());
  }
  Result best = nth_best(results, 0);
  for (size_t n = 1; n <= others; ++n) best.alternatives.each.push_back(nth_best(results, n));
  return best;
}

Result Document::streamed(const Translator& translator, const Call& call,
                          const std::function<void(int64_t, const std::string&)>& emit) const {
  const auto emit_text = [&](const std::string& text) {
    if (!text.empty()) emit(-1, text);
  };
  std::vector<Result> results;
  emit_text(layout_[0]);
  for (const Ids& source : sources) {
    size_t sent = 0;
    Call own = call;
    own.on_step = [&](const Ids& ids) {
      const std::string text = translator.codec.decode(ids, call.plan, !call.raw);
      const size_t settled =
          std::max(sent, settled_length(text, translator.manifest.target.clean_up_spaces));
      emit(ids.back(), text.substr(std::min(sent, text.size()), settled - sent));
      sent = settled;
    };
    const Result& result = results.emplace_back(translator.translate({source}, own)[0]);
    if (result.error) return failed(*result.error);
    emit_text(result.text.substr(std::min(sent, result.text.size())) +
              gap(results.size(), result.text));
  }
  return joined(results.data());
}

}  // namespace seqport
