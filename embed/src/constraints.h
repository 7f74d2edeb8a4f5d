// The options that ban, penalise or force tokens, applied without seeing all the logits.
// If m tokens' scores change, the best k afterwards are among the best k + m before and those m.
#pragma once

#include "decoding.h"

namespace seqport {

struct Choice {
  int64_t id;
  float log_probability;
};

class Constraints {
 public:
  // `history` begins with the start id.
  Constraints(const Plan& plan, const Ids& source, const Ids& history);

  // The ids whose scores change, in order.
  const Ids& changed() const { return changed_; }
  // Best first. `top` must have scored `changed()` as its wanted ids.
  std::vector<Choice> allowed(const Decoding::Candidates& top) const;

 private:
  float penalised(float logit, float log_normalizer) const;

  const Plan& plan_;
  std::optional<int64_t> forced_;
  Ids banned_, changed_;
};

}  // namespace seqport
