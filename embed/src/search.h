// Greedy and beam search, token for token as the Python driver does them.
#pragma once

#include <functional>

#include "decoding.h"
#include "results.h"

namespace seqport {

// Returns each sentence's finished hypotheses, best first. `after_step` gets the first sentence's
// best ids, without the start and end ids, and may throw.
std::vector<std::vector<Hypothesis>> search(Decoding& decoding, const Plan& plan, size_t sentences,
                                            const std::function<void(const Ids&)>& after_step);

}  // namespace seqport
