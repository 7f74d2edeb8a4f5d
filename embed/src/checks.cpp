#include "checks.h"

#include <algorithm>
#include <cmath>

#include "rules.h"
#include "splitting.h"
#include "text.h"

namespace seqport {
namespace {

using Words = std::vector<std::string>;

double limit_of(const char* check, const char* name) {
  return rules().at("checks").at(check).at(name);
}

Words words_of(std::string_view text) {
  Words words;
  for (const Match& word : pattern("letters").all(text)) words.emplace_back(word.of(text));
  return words;
}

Words lowered(Words words) {
  for (std::string& word : words) word = lower(word);
  return words;
}

// Counts characters, and a Chinese, Japanese or Korean one as several.
double length_of(std::string_view text) {
  const double extra = rules().at("checks").at("wideLetter");
  return count_characters(text) + extra * pattern("wideLetter").all(text).size();
}

// Counts the runs of a few words that have come before.
double count_repeats(const Words& words) {
  const size_t size = limit_of("repeats", "words");
  std::set<Words> runs;
  size_t repeats = 0;
  for (size_t n = 0; n + size <= words.size(); ++n) {
    if (!runs.emplace(words.begin() + n, words.begin() + n + size).second) ++repeats;
  }
  return repeats;
}

bool loops(const Words& source_words, const Words& words) {
  const double repeats = count_repeats(words), least = limit_of("repeats", "least");
  return repeats >= std::max(least, limit_of("repeats", "share") * words.size()) &&
         repeats >=
             least + limit_of("repeats", "timesSource") * count_repeats(lowered(source_words));
}

}  // namespace

// What is usual was measured between the bundle's default languages only.
Checker::Checker(const Codec& codec, const Plan& plan, const Language& target)
    : codec_(codec),
      plan_(plan),
      target_(target),
      usual_{limit_of("unmeasured", "score"), limit_of("unmeasured", "length_ratio"),
             limit_of("unmeasured", "length_spread")} {
  const Manifest& manifest = codec.manifest;
  const bool is_measured = plan.source_lang == manifest.languages.source.usual &&
                           target == manifest.languages.target.usual;
  if (is_measured) usual_ = manifest.usual_output.value_or(usual_);
}

void Checker::check(std::string_view source, const Result& output, Warnings& warnings,
                    Numbers& numbers) const {
  const Words source_words = words_of(source), words = words_of(output.text);
  const double tokens = output.ids.size() + 1;
  const double score = output.score * std::pow(tokens, plan_.length_penalty - 1);
  // A short output gets more room, since one doubtful token weighs more in it.
  const double margin =
      limit_of("score", "margin") + limit_of("score", "shortMargin") / std::sqrt(tokens);
  const Numbers changed = output.truncated ? Numbers() : changed_numbers(source, output.text);
  if (score < limit_of("score", "factor") * usual_.score - margin) warnings.insert("low_score");
  if (loops(source_words, words)) warnings.insert("repetition");
  if (has_wrong_length(source, output)) warnings.insert("length_mismatch");
  if (!changed.empty()) warnings.insert("number_changed");
  if (is_copy(source_words, words, score)) warnings.insert("not_translated");
  numbers.insert(changed.begin(), changed.end());
}

// As in Gale and Church's alignment, the variance of a length grows with it.
bool Checker::has_wrong_length(std::string_view source, const Result& output) const {
  const double expected = usual_.length_ratio * length_of(source), found = length_of(output.text);
  if (output.truncated && found < expected) return false;
  const char* side = found > expected ? "longer" : "shorter";
  const double room = limit_of(side, "share") * expected +
                      limit_of(side, "deviations") * std::sqrt(expected) +
                      limit_of(side, "characters");
  if (std::abs(found - expected) > room * usual_.length_spread) return true;
  return found < rules().at("checks").at("fewerSentences").get<double>() * expected &&
         count_sentences(output.text, target_.value_or("en")) <
             count_sentences(source, plan_.source_lang.value_or("en"));
}

// Names are meant to be copied, so only ordinary words count. A title is taken for a name if it has
// a rare word, or if the model was very sure.
bool Checker::is_copy(const Words& source_words, const Words& words, double score) const {
  Words ordinary;
  for (const std::string& word : source_words) {
    if (pattern("inLowerCase").is_in(word)) ordinary.push_back(word);
  }
  const bool is_title = ordinary.empty();
  for (size_t n = 0; n < source_words.size() && (is_title || !n); ++n) {
    if (pattern("capitalized").is_in(source_words[n])) ordinary.push_back(source_words[n]);
  }
  const Words written = lowered(words);
  double copied = 0, copied_length = 0, length = 0;
  ordinary = lowered(ordinary);
  for (const std::string& word : ordinary) {
    length += count_characters(word);
    if (std::find(written.begin(), written.end(), word) == written.end()) continue;
    ++copied;
    copied_length += count_characters(word);
  }
  if (copied < limit_of("copied", "words") || copied_length / length < limit_of("copied", "share"))
    return false;
  const auto is_common = [&](const std::string& word) {
    return codec_.source.encode(word).size() == 1;
  };
  const bool is_sure = score > limit_of("copied", "nameScore") * usual_.score;
  return !is_title || (!is_sure && std::all_of(ordinary.begin(), ordinary.end(), is_common));
}

}  // namespace seqport
