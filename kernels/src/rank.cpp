// The generator and the ranking of its logits. Without a screen, they exist one chunk at a time.
#include <mutex>
#include <numeric>
#include <optional>

#include "operators.h"
#include "ranking.h"
#include "screen.h"
#include "team.h"

namespace seqport::kernels {
namespace {

// Each has a sum of its own, so that the normalizer does not depend on the number of threads.
constexpr size_t kChunk = 4 * kColumnBlock;

// Holds the best k of what it was offered, among at most twice as many.
class Shortlist {
 public:
  // One for each row, in the calling thread's scratch space.
  template <typename Purpose>
  static Shortlist* for_rows(size_t rows, size_t k) {
    auto* lists = scratch<Shortlist, Purpose>(rows);
    auto* space = scratch<ScoredId, Purpose>(rows * 2 * k);
    for (size_t row = 0; row < rows; ++row) {
      lists[row] = {};
      lists[row].k_ = k;
      lists[row].list_ = space + row * 2 * k;
    }
    return lists;
  }

  // Ids must rise from call to call.
  void offer(const float* logits, size_t count, uint32_t first_id, float max) {
    if (is_full_ && !(max > bar_)) return;
    for (uint32_t i = 0; i < count; ++i) {
      if (is_full_ ? logits[i] > bar_ : !std::isnan(logits[i])) add({logits[i], first_id + i});
    }
  }

  void absorb(const Shortlist& other) {
    for (size_t i = 0; i < other.size_; ++i) add(other.list_[i]);
  }

  void write(const Ranking& ranking, size_t row) {
    sort_best(list_, size_, k_);
    ranking.write_top(row, list_, size_);
  }

 private:
  void add(ScoredId scored) {
    list_[size_++] = scored;
    if (size_ < 2 * k_) return;
    std::nth_element(list_, list_ + k_ - 1, list_ + size_);
    size_ = k_;
    bar_ = list_[k_ - 1].logit;
    is_full_ = true;
  }

  ScoredId* list_ = nullptr;
  size_t k_ = 0, size_ = 0;
  float bar_ = 0;
  bool is_full_ = false;
};

float log_normalizer(const Exponentials* parts, size_t count) {
  float max = parts[0].max, sum = 0;
  for (size_t i = 0; i < count; ++i) max = std::max(max, parts[i].max);
  for (size_t i = 0; i < count; ++i) sum += parts[i].sum * std::exp(parts[i].max - max);
  return max + std::log(sum);
}

// What `Simd::multiply` does, for one chunk of a row-major weight.
void multiply_row_major(const Product& product, size_t first, size_t last) {
  uint32_t ids[kChunk];
  std::iota(ids, ids + kChunk, first);
  for (size_t row = 0; row < product.count; ++row) {
    float* logits = product.output + row * product.stride;
    simd().screen->exact_logits(product, row, ids, last - first, logits);
  }
}

void rank_exactly(const Product& product, decltype(Simd::multiply) multiply,
                  const Ranking& ranking) {
  const size_t rows = product.count, chunks = round_up(product.columns, kChunk) / kChunk;
  auto* sums = scratch<Exponentials, Rank>(rows * chunks);
  Shortlist* best = Shortlist::for_rows<Rank>(rows, ranking.k);
  std::mutex merging;
  in_parallel(chunks, 1, [&](size_t first_chunk, size_t last_chunk) {
    const bool is_alone = last_chunk - first_chunk == chunks;
    Shortlist* own = is_alone ? best : Shortlist::for_rows<Shortlist>(rows, ranking.k);
    Product part = product;
    part.stride = kChunk + kPanelColumns;  // a power of two would alias in the cache
    part.output = scratch<float, Rank>(rows * part.stride);
    for (size_t chunk = first_chunk; chunk < last_chunk; ++chunk) {
      const size_t first = chunk * kChunk, size = std::min(kChunk, product.columns - first);
      multiply(part, first, first + size);
      for (size_t row = 0; row < rows; ++row) {
        float* logits = part.output + row * part.stride;
        simd().cap_row(logits, size, ranking.cap);
        const auto& sum = sums[row * chunks + chunk] = simd().exponentials(logits, size);
        own[row].offer(logits, size, first, sum.max);
        for (size_t at = row * ranking.wanted; at < (row + 1) * ranking.wanted; ++at) {
          const size_t i = ranking.wanted_ids[at] - first;
          if (i < size) ranking.wanted_logits[at] = logits[i];
        }
      }
    }
    if (is_alone) return;
    const std::lock_guard lock(merging);
    for (size_t row = 0; row < rows; ++row) best[row].absorb(own[row]);
  });
  for (size_t row = 0; row < rows; ++row) {
    best[row].write(ranking, row);
    ranking.normalizers[row] = log_normalizer(sums + row * chunks, chunks);
  }
}

bool is_screened(Ort::ConstKernelInfo info) { return info.GetInputCount() > Screen::kFirstOperand; }

}  // namespace

Rank::Rank(Ort::ConstKernelInfo info)
    : Projection(info, is_screened(info)), has_screen(is_screened(info)), cap(cap_of(info)) {
  check(columns_ <= INT32_MAX, "the vocabulary is too large");
  check(!has_screen || how_.rounding != Rounding::positive, "a screen needs a zero point of 128");
}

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
  const Ranking ranking{size_t(k),
                        wanted[1],
                        wanted.data,
                        cap,
                        output<int64_t>(context, 0, {rows, k}),
                        output<float>(context, 1, {rows, k}),
                        output<float>(context, 2, wanted.shape),
                        output<float>(context, 3, {rows, 1})};
  std::optional<Screen> screen;
  if (has_screen) screen.emplace(context, how_.depth, columns_);
  if (!rows) return;

  const Product product = prepare(context, x, nullptr);
  if (screen && ranking.k < columns_) return screen->rank(product, ranking);
  rank_exactly(product, screen ? multiply_row_major : simd().multiply, ranking);
}

}  // namespace seqport::kernels
