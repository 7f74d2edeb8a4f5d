#include "constraints.h"

#include <algorithm>
#include <cmath>

namespace seqport {
namespace {

void add(Ids& ids, const Ids& more) { ids.insert(ids.end(), more.begin(), more.end()); }

void make_a_set(Ids& ids) {
  std::sort(ids.begin(), ids.end());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

bool among(const Ids& set, int64_t id) { return std::binary_search(set.begin(), set.end(), id); }

}  // namespace

Constraints::Constraints(const Plan& plan, const Ids& source, const Ids& history)
    : plan_(plan), banned_(plan.suppressed_ids) {
  const int64_t length = history.size(), n = plan.no_repeat_ngram_size;
  if (length == 1) forced_ = plan.forced_first_id;
  if (length == plan.max_new_tokens && plan.forced_last_id) forced_ = plan.forced_last_id;
  if (length <= plan.min_new_tokens) add(banned_, plan.end);
  if (length == 1 + plan.forced_first_id.has_value()) add(banned_, plan.suppressed_first_ids);
  const auto ban_completion = [&](const int64_t* phrase, int64_t size) {
    if (size - 1 <= length && std::equal(phrase, phrase + size - 1, history.end() - (size - 1)))
      banned_.push_back(phrase[size - 1]);
  };
  for (const Ids& word : plan.bad_words) {
    if (int64_t(word.size()) <= length) ban_completion(word.data(), word.size());
  }
  for (int64_t at = 0; n > 0 && at <= length - n; ++at) ban_completion(&history[at], n);
  const int64_t run = plan.encoder_no_repeat_ngram_size;
  for (int64_t at = 0; run > 0 && at <= int64_t(source.size()) - run; ++at)
    ban_completion(&source[at], run);
  make_a_set(banned_);
  changed_ = banned_;
  if (plan.repetition_penalty != 1) add(changed_, history);
  make_a_set(changed_);
}

std::vector<Choice> Constraints::allowed(const Decoding::Candidates& top) const {
  if (forced_) return {{*forced_, 0}};
  std::vector<Choice> choices;
  for (int64_t rank = 0; rank < top.k; ++rank) {
    if (!among(changed_, top.ids[rank]))
      choices.push_back({top.ids[rank], top.logits[rank] - top.log_normalizer});
  }
  const size_t unchanged = choices.size();
  float untouched = 1, peak = 0;  // a penalty below 1 can raise a score far
  for (size_t i = 0; i < changed_.size(); ++i) {
    untouched -= std::exp(top.wanted_logits[i] - top.log_normalizer);
    if (among(banned_, changed_[i])) continue;
    choices.push_back({changed_[i], penalised(top.wanted_logits[i], top.log_normalizer)});
    peak = std::max(peak, choices.back().log_probability);
  }
  if (plan_.renormalize) {
    float listed = 0, rescored = 0;  // sums of probabilities
    for (size_t i = 0; i < choices.size(); ++i)
      (i < unchanged ? listed : rescored) += std::exp(choices[i].log_probability - peak);
    const float sum = std::max(untouched * std::exp(-peak), listed) + rescored;
    const float total = peak + std::log(std::max(sum, 1e-38f));
    for (Choice& choice : choices) choice.log_probability -= total;
  }
  std::stable_sort(choices.begin(), choices.end(),
                   [](auto& a, auto& b) { return a.log_probability > b.log_probability; });
  return choices;
}

// generate() scales the logit when greedy, and the log-probability with beams.
float Constraints::penalised(float logit, float log_normalizer) const {
  const auto scale = [by = float(plan_.repetition_penalty)](float x) {
    return x < 0 ? x * by : x / by;
  };
  return plan_.beams > 1 ? scale(logit - log_normalizer) : scale(logit) - log_normalizer;
}

}  // namespace seqport
