#include "search.h"

#include <algorithm>
#include <cmath>

#include "constraints.h"

namespace seqport {
namespace {

struct Beam {
  Ids history;
  float total = 0;
  int64_t parent = 0;
};

struct Extension {
  float total;
  int64_t parent, token;
};

class Sentence {
 public:
  Sentence(const Plan& plan, size_t index) : plan_(plan), index_(index), beams_{{{plan.start}}} {}

  bool done() const { return beams_.empty(); }

  // Returns how many candidates a beam needs. Spare beams repeat the first, and are ignored.
  int64_t feed(Decoding& decoding) {
    size_t changed = 0;
    constraints_.clear();
    for (const Beam& beam : beams_) {
      changed = std::max(changed, constraints_.emplace_back(plan_, beam.history).changed().size());
    }
    for (int64_t place = 0; place < plan_.beams; ++place) {
      const size_t i = size_t(place) < beams_.size() ? place : 0;
      decoding.feed(index_, place, beams_[i].history.back(), beams_[i].parent,
                    constraints_[i].changed());
    }
    return kept() + changed;
  }

  void advance(const Decoding& decoding) {
    const int64_t length = beams_[0].history.size();
    std::vector<Beam> going;
    int64_t rank = 0;
    for (const auto& [total, parent, token] : best_extensions(decoding)) {
      Ids ids = beams_[parent].history;
      ids.push_back(token);
      if (length < plan_.max_new_tokens && !contains(plan_.end, token)) {
        if (int64_t(going.size()) < plan_.beams) going.push_back({std::move(ids), total, parent});
      } else if (rank < plan_.beams) {
        finished_.push_back({{ids.begin() + 1, ids.end()}, normalized(total, length)});
      }
      ++rank;
    }
    std::stable_sort(finished_.begin(), finished_.end(),
                     [](auto& a, auto& b) { return a.score > b.score; });
    finished_.resize(std::min<size_t>(finished_.size(), plan_.beams));
    beams_ = std::move(going);
    if (!done() && !may_improve(length)) beams_.clear();
  }

  const std::vector<Hypothesis>& finished() const { return finished_; }

  Ids best_so_far() const {
    if (!done()) return {beams_[0].history.begin() + 1, beams_[0].history.end()};
    Ids ids = finished_.empty() ? Ids() : finished_[0].ids;
    if (!ids.empty() && contains(plan_.end, ids.back())) ids.pop_back();
    return ids;
  }

 private:
  // Enough go on even if every beam ends.
  size_t kept() const { return plan_.beams == 1 ? 1 : (1 + plan_.end.size()) * plan_.beams; }

  double normalized(float total, int64_t length) const {
    return total / std::pow(length, plan_.length_penalty);
  }

  std::vector<Extension> best_extensions(const Decoding& decoding) const {
    std::vector<Extension> all;
    for (int64_t i = 0; i < int64_t(beams_.size()); ++i) {
      for (const Choice& choice : constraints_[i].allowed(decoding.candidates(index_, i))) {
        all.push_back({beams_[i].total + choice.log_probability, i, choice.id});
      }
    }
    std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.total > b.total; });
    all.resize(std::min(all.size(), kept()));
    return all;
  }

  bool may_improve(int64_t length) const {
    if (int64_t(finished_.size()) < plan_.beams) return true;
    if (plan_.early_stopping == Stopping::kWhenFull) return false;
    if (plan_.early_stopping == Stopping::kNever && plan_.length_penalty > 0)
      length = plan_.max_new_tokens;
    return normalized(beams_[0].total, length) > finished_.back().score;
  }

  const Plan& plan_;
  const size_t index_;
  std::vector<Beam> beams_;
  std::vector<Constraints> constraints_;
  std::vector<Hypothesis> finished_;
};

}  // namespace

std::vector<std::vector<Hypothesis>> search(Decoding& decoding, const Plan& plan, size_t count,
                                            const std::function<void(const Ids&)>& after_step) {
  std::vector<Sentence> sentences;
  for (size_t i = 0; i < count; ++i) sentences.emplace_back(plan, i);
  for (size_t living = count; living;) {
    int64_t k = 1;
    std::vector<size_t> ended;
    for (Sentence& sentence : sentences) {
      if (!sentence.done()) k = std::max(k, sentence.feed(decoding));
    }
    decoding.step(k);
    for (size_t i = 0; i < count; ++i) {
      if (sentences[i].done()) continue;
      sentences[i].advance(decoding);
      if (sentences[i].done()) ended.push_back(i);
    }
    for (size_t i : ended) decoding.drop(i);
    living -= ended.size();
    after_step(sentences[0].best_so_far());
  }
  std::vector<std::vector<Hypothesis>> finished;
  for (const Sentence& sentence : sentences) finished.push_back(sentence.finished());
  return finished;
}

}  // namespace seqport
