#include "search.h"

#include <algorithm>
#include <cmath>

namespace seqport {

// Spare beams repeat the first, and are ignored.
int64_t Search::feed() {
  size_t changed = 0;
  constraints_.clear();
  for (const Beam& beam : beams_)
    changed =
        std::max(changed, constraints_.emplace_back(plan_, source_, beam.history).changed().size());
  for (int64_t place = 0; place < plan_.beams; ++place) {
    const size_t i = size_t(place) < beams_.size() ? place : 0;
    row.feed(place, beams_[i].history.back(), beams_[i].parent, constraints_[i].changed());
  }
  candidates_ = kept() + changed;
  return candidates_;
}

void Search::advance(const Decoding& decoding) {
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
  if (!is_done() && !may_improve(length)) beams_.clear();
}

Ids Search::best_so_far() const {
  if (!is_done()) return {beams_[0].history.begin() + 1, beams_[0].history.end()};
  Ids ids = finished_.empty() ? Ids() : finished_[0].ids;
  if (!ids.empty() && contains(plan_.end, ids.back())) ids.pop_back();
  return ids;
}

// Enough go on even if every beam ends.
size_t Search::kept() const { return plan_.beams == 1 ? 1 : (1 + plan_.end.size()) * plan_.beams; }

double Search::normalized(float total, int64_t length) const {
  return total / std::pow(length, plan_.length_penalty);
}

std::vector<Search::Extension> Search::best_extensions(const Decoding& decoding) const {
  std::vector<Extension> all;
  for (int64_t i = 0; i < int64_t(beams_.size()); ++i) {
    Decoding::Candidates top = decoding.candidates(row, i);
    top.k = std::min(top.k, candidates_);  // a neighbour may have asked for more
    for (const Choice& choice : constraints_[i].allowed(top))
      all.push_back({beams_[i].total + choice.log_probability, i, choice.id});
  }
  std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.total > b.total; });
  all.resize(std::min(all.size(), kept()));
  return all;
}

bool Search::may_improve(int64_t length) const {
  if (int64_t(finished_.size()) < plan_.beams) return true;
  if (plan_.early_stopping == Stopping::kWhenFull) return false;
  if (plan_.early_stopping == Stopping::kNever && plan_.length_penalty > 0)
    length = plan_.max_new_tokens;
  return normalized(beams_[0].total, length) > finished_.back().score;
}

}  // namespace seqport
