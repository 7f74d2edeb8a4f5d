// What Rank's two methods share: the order of ids, and where the results go.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace seqport::kernels {

struct ScoredId {
  float logit;
  uint32_t id;
  // The better comes first.
  bool operator<(const ScoredId& other) const {
    return logit > other.logit || (logit == other.logit && id < other.id);
  }
};

struct Ranking {
  // Writes a row's best ids from a sorted list, which is short only if some logits are not numbers.
  void write_top(size_t row, const ScoredId* sorted, size_t count) const {
    for (size_t i = 0; i < k; ++i) {
      top_ids[row * k + i] = i < count ? sorted[i].id : 0;
      top_logits[row * k + i] = i < count ? sorted[i].logit : NAN;
    }
  }

  size_t k, wanted;           // for each row
  const int64_t* wanted_ids;  // all within the vocabulary
  float cap;                  // of the logits; 0 is none
  int64_t* top_ids;
  float *top_logits, *wanted_logits, *normalizers;
};

// Sorts the best `k` to the front.
inline void sort_best(ScoredId* list, size_t count, size_t k) {
  if (k <= 16) return std::partial_sort(list, list + std::min(k, count), list + count);
  if (k < count) std::nth_element(list, list + k, list + count);
  std::sort(list, list + std::min(k, count));
}

}  // namespace seqport::kernels
