// The generator and the ranking of its logits, which exist only one chunk at a time.
#include <algorithm>
#include <cmath>
#include <mutex>

#include "operators.h"
#include "team.h"

namespace seqport::kernels {
namespace {

// Each has a sum of its own, so that the normalizer does not depend on the number of threads.
constexpr size_t kChunk = 4 * kColumnBlock;

struct Candidate {
  float logit;
  int64_t id;
  bool operator<(const Candidate& other) const {
    return logit > other.logit || (logit == other.logit && id < other.id);
  }
};

// Holds the best k of what it was offered, among at most twice as many.
class Shortlist {
 public:
  explicit Shortlist(size_t k) : k_(k) {}

  // Ids must rise from call to call.
  void offer(const float* logits, size_t count, int64_t first_id, float max) {
    if (is_full_ && !(max > bar_)) return;
    for (size_t i = 0; i < count; ++i) {
      if (is_full_ ? !(logits[i] > bar_) : std::isnan(logits[i])) continue;
      list_.push_back({logits[i], first_id + int64_t(i)});
      if (list_.size() < 2 * k_) continue;
      std::nth_element(list_.begin(), list_.begin() + k_ - 1, list_.end());
      list_.resize(k_);
      bar_ = list_.back().logit, is_full_ = true;
    }
  }

  void absorb(const Shortlist& other) {
    list_.insert(list_.end(), other.list_.begin(), other.list_.end());
  }

  void write(int64_t* ids, float* logits) {
    const size_t found = std::min(k_, list_.size());  // fewer only if some are not numbers
    std::partial_sort(list_.begin(), list_.begin() + found, list_.end());
    list_.resize(k_, {NAN, 0});
    for (size_t i = 0; i < k_; ++i) ids[i] = list_[i].id, logits[i] = list_[i].logit;
  }

 private:
  size_t k_;
  std::vector<Candidate> list_;
  float bar_ = 0;
  bool is_full_ = false;
};

float log_normalizer(const Exponentials* parts, size_t count) {
  float max = parts[0].max, sum = 0;
  for (size_t i = 0; i < count; ++i) max = std::max(max, parts[i].max);
  for (size_t i = 0; i < count; ++i) sum += parts[i].sum * std::exp(parts[i].max - max);
  return max + std::log(sum);
}

}  // namespace

void Rank::compute(Ort::KernelContext& context) const {
  const Tensor<float> x(context, 0);
  const Tensor<int64_t> count(context, 6), wanted(context, 7);
  check(how_.rounding != Rounding::split, "the generator's rows cannot be split");
  check(x.shape.size() == 2 && x[1] == inputs_, "x does not fit the weight");
  check(count.size == 1 && *count.data > 0 && size_t(*count.data) <= columns_,
        "k must be from 1 to the vocabulary's size");
  check(wanted.shape.size() == 2 && wanted[0] == x[0], "wanted_ids needs a row for each of x");
  check(std::all_of(wanted.data, wanted.data + wanted.size,
                    [&](int64_t id) { return size_t(id) < columns_; }),
        "a wanted id is outside the vocabulary");
  const int64_t rows = x[0], k = *count.data;
  auto* top_ids = output<int64_t>(context, 0, {rows, k});
  auto *top_logits = output<float>(context, 1, {rows, k}),
       *wanted_logits = output<float>(context, 2, wanted.shape),
       *normalizers = output<float>(context, 3, {rows, 1});
  if (!rows) return;

  const Product product = prepare(context, x, nullptr);
  const size_t chunks = round_up(columns_, kChunk) / kChunk, width = wanted[1];
  auto* sums = scratch<Exponentials, Rank>(rows * chunks);
  std::vector<Shortlist> best(rows, Shortlist(k));
  std::mutex merging;
  in_parallel(chunks, 1, [&](size_t first_chunk, size_t last_chunk) {
    std::vector<Shortlist> own(rows, Shortlist(k));
    Product part = product;
    part.stride = kChunk + kPanelColumns;  // a power of two would alias in the cache
    part.output = scratch<float, Rank>(rows * part.stride);
    for (size_t chunk = first_chunk; chunk < last_chunk; ++chunk) {
      const size_t first = chunk * kChunk, size = std::min(kChunk, columns_ - first);
      simd().multiply(part, first, first + size);
      for (int64_t row = 0; row < rows; ++row) {
        const float* logits = part.output + row * part.stride;
        const auto& sum = sums[row * chunks + chunk] = simd().exponentials(logits, size);
        own[row].offer(logits, size, first, sum.max);
        for (size_t at = row * width; at < (row + 1) * width; ++at) {
          if (const size_t i = wanted.data[at] - first; i < size) wanted_logits[at] = logits[i];
        }
      }
    }
    const std::lock_guard lock(merging);
    for (int64_t row = 0; row < rows; ++row) best[row].absorb(own[row]);
  });
  for (int64_t row = 0; row < rows; ++row) {
    best[row].write(top_ids + row * k, top_logits + row * k);
    normalizers[row] = log_normalizer(sums + row * chunks, chunks);
  }
}

}  // namespace seqport::kernels
