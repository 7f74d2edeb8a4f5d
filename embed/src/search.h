// Greedy and beam search, token for token as the Python driver does them.
#pragma once

#include <functional>

#include "decoding.h"

namespace seqport {

struct Hypothesis {
  Ids ids;  // no start id; the end id is last, unless the length limit came first
  double score;
};

// Returns each sentence's finished hypotheses, best first. `after_step` gets the first sentence's
// best ids, without the start and end ids, and may throw.
std::vector<std::vector<Hypothesis>> search(Decoding& decoding, const Plan& plan, size_t sentences,
                                            const std::function<void(const Ids&)>& after_step);

}  // namespace seqport
