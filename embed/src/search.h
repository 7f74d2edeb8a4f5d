// Greedy and beam search for one sentence, token for token as the Python driver does them.
#pragma once

#include "constraints.h"
#include "decoding.h"
#include "results.h"

namespace seqport {

class Search {
 public:
  // The plan and the row must outlive it.
  Search(const Plan& plan, const Ids& source, Decoding::Row& row)
      : row(row), plan_(plan), source_(source), beams_{{{plan.start}}} {}

  // Gives the row its next tokens, and returns how many candidates a beam needs.
  int64_t feed();
  // Chooses among the candidates, after a step.
  void advance(const Decoding& decoding);

  bool is_done() const { return beams_.empty(); }
  // Best first.
  const std::vector<Hypothesis>& finished() const { return finished_; }
  // Without the start and end ids.
  Ids best_so_far() const;

  Decoding::Row& row;

 private:
  struct Beam {
    Ids history;
    float total = 0;
    int64_t parent = 0;
  };
  struct Extension {
    float total;
    int64_t parent, token;
  };

  size_t kept() const;
  double normalized(float total, int64_t length) const;
  std::vector<Extension> best_extensions(const Decoding& decoding) const;
  bool may_improve(int64_t length) const;

  const Plan& plan_;
  const Ids& source_;
  std::vector<Beam> beams_;
  std::vector<Constraints> constraints_;
  int64_t candidates_ = 0;
  std::vector<Hypothesis> finished_;
};

}  // namespace seqport
