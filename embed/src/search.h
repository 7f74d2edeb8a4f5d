// Greedy and beam search, token for token as the Python driver does them.
#pragma once

#include "decoding.h"

namespace seqport {

struct Hypothesis {
  Ids ids;  // no start id; the end id is last, unless the length limit came first
  double score;
};

std::vector<Hypothesis> search(Decoding& decoding, const Plan& plan, size_t sentences);

}  // namespace seqport
