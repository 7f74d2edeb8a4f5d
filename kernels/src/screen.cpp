#include "screen.h"

#include <cstring>
#include <limits>
#include <numeric>

#include "team.h"

namespace seqport::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr size_t kPoints = kCodes / 2;  // of the codebook; the other codes are their negatives
constexpr size_t kRowBlock = 8;         // rows that share a pass over the codes
// The first round settles this many ranks, and each later one kGrowth times as many in all.
constexpr size_t kFirstRanks = 64, kGrowth = 4;
constexpr size_t kCandidatesPerRank = 4, kGroupsPerCandidate = 4;

// The nearest integer, modulo 256. Unlike a cast, it is defined for every float.
uint8_t nearest_byte(float x) {
  const float shifted = x + 0x1.8p23f;
  uint32_t bits;
  std::memcpy(&bits, &shifted, sizeof bits);
  return bits;
}

// In eight partial sums, which the compiler can keep in vectors.
float dot(const float* a, const float* b, size_t count) {
  float sums[8] = {}, total = 0;
  for (size_t at = 0; at < count; at += 8) {
    for (size_t i = 0; i < 8; ++i) sums[i] += a[at + i] * b[at + i];
  }
  for (float sum : sums) total += sum;
  return total;
}

struct Cut {
  float threshold, max;
};

// A threshold that at least `wanted` estimates reach, and seldom a fifth more. It is chosen among
// the maxima of interleaved groups, since likely ids are often neighbours.
Cut choose_cut(const float* estimates, size_t count, size_t wanted) {
  const size_t groups = std::min(count, kGroupsPerCandidate * wanted);
  float* maxima = scratch<float, Cut>(groups);
  simd().screen->group_maxima(estimates, count, groups, maxima);
  return {simd().screen->nth_largest(maxima, groups, wanted),
          *std::max_element(maxima, maxima + groups)};
}

// The logarithm of the sum of the candidates' exponentials and the tail's.
float log_normalizer(const ScoredId* candidates, size_t count, Exponentials tail) {
  if (!count) return NAN;
  float max = -kInfinity;
  for (size_t i = 0; i < count; ++i) max = std::max(max, candidates[i].logit);
  double sum = tail.sum ? tail.sum * std::exp(double(tail.max) - max) : 0;
  for (size_t i = 0; i < count; ++i) sum += std::exp(candidates[i].logit - max);
  return max + std::log(sum);
}

}  // namespace

Screen::Screen(const Ort::KernelContext& context, size_t inputs, size_t vocabulary)
    : inputs_(inputs), vocabulary_(vocabulary), padded_(round_up(vocabulary, kScreenBlock)) {
  const Tensor<uint8_t> codes(context, kFirstOperand);
  const Tensor<float> codebook(context, kFirstOperand + 1), means(context, kFirstOperand + 2),
      factors(context, kFirstOperand + 3), distortion(context, kFirstOperand + 4);
  const auto has_shape = [](const auto& tensor, std::initializer_list<size_t> axes) {
    return std::equal(axes.begin(), axes.end(), tensor.shape.begin(), tensor.shape.end(),
                      [](size_t expected, size_t axis) { return axis == expected; });
  };
  check(inputs % kRunInputs == 0 && inputs <= kMostScreenInputs,
        "a screen's inputs must be a multiple of 32, up to 8192");
  check(has_shape(codes, {padded_ / kScreenBlock, inputs / kQuad, kScreenBlock}) &&
            has_shape(codebook, {2, kPoints}) && has_shape(means, {2, inputs}) &&
            has_shape(factors, {2, padded_}) && has_shape(distortion, {1}),
        "the screen does not fit the weight");
  codes_ = codes.data;
  codebook_ = codebook.data;
  mean_weights_ = means.data, direction_ = means.data + inputs;
  scales_ = factors.data, projections_ = factors.data + padded_;
  distortion_ = *distortion.data;
}

// A table holds the products of two inputs with each code's point. Entries are signed, and scaled
// so that a run's sum fits a signed byte. Its first table adds 128, which makes the sum unsigned.
ScreenRow Screen::make_tables(const uint8_t* quantized, float row_scale, uint8_t* tables) const {
  const size_t inputs = inputs_, pairs = inputs / 2;
  float *x = scratch<float, ScreenRow>(inputs + pairs), *peaks = x + inputs;
  for (size_t i = 0; i < inputs; ++i) x[i] = quantized[i] - 128;
  const float offset = dot(x, mean_weights_, inputs), along = dot(x, direction_, inputs);
  for (size_t i = 0; i < inputs; ++i) x[i] -= along * direction_[i];

  float first[kCodes], second[kCodes];  // each code's two weights
  for (size_t code = 0; code < kCodes; ++code) {
    const float sign = code < kPoints ? 1 : -1;
    first[code] = sign * codebook_[code % kPoints];
    second[code] = sign * codebook_[kPoints + code % kPoints];
  }
  const auto entry = [&](size_t pair, size_t code) {
    return x[2 * pair] * first[code] + x[2 * pair + 1] * second[code];
  };
  std::fill_n(peaks, pairs, 0.f);
  for (size_t code = 0; code < kPoints; ++code) {
    for (size_t pair = 0; pair < pairs; ++pair)
      peaks[pair] = std::max(peaks[pair], std::abs(entry(pair, code)));
  }
  float largest_sum = 1e-20f;
  for (size_t run = 0; run < pairs; run += kTableRun)
    largest_sum = std::max(largest_sum, std::accumulate(peaks + run, peaks + run + kTableRun, 0.f));
  const float scale = largest_sum / (127 - kTableRun / 2);  // rounding adds up to a half to each
  const float inverse = 1 / scale;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const uint8_t zero_point = pair % kTableRun ? 0 : 128;
    uint8_t table[kCodes];
    for (size_t code = 0; code < kCodes; ++code)
      table[code] = nearest_byte(entry(pair, code) * inverse) + zero_point;
    std::memcpy(tables + pair * kCodes, table, kCodes);
  }
  const float variance = distortion_ * dot(x, x, inputs) + pairs * scale * scale / 12;
  return {float(128 * pairs / kTableRun), scale * row_scale, along * row_scale, offset * row_scale,
          variance * row_scale * row_scale};
}

// Each round adds candidates and settles more ranks. No round depends on k, which only says when to
// stop, so a row's first ranks are the same however many its batch asks for.
void Screen::rank_row(const Product& product, size_t row, const float* estimates, float variance,
                      const Ranking& ranking) const {
  const ScreenLoops& loops = *simd().screen;
  const size_t room = std::max(padded_, ranking.wanted);
  auto* ids = scratch<uint32_t, ScoredId>(room);
  auto* logits = scratch<float, ScoredId>(room);
  auto* list = scratch<ScoredId, Screen>(room);
  const auto exact_logits = [&](size_t count, float* found) {
    loops.exact_logits(product, row, ids, count, found);
    simd().cap_row(found, count, ranking.cap);
  };

  std::copy_n(ranking.wanted_ids + row * ranking.wanted, ranking.wanted, ids);
  exact_logits(ranking.wanted, ranking.wanted_logits + row * ranking.wanted);

  size_t count = 0, settled = 0;
  float threshold = kInfinity, ceiling = kInfinity;
  for (size_t ranks = kFirstRanks;; ranks *= kGrowth) {
    const bool is_first = ranks == kFirstRanks;
    const Cut cut = choose_cut(estimates, padded_, kCandidatesPerRank * ranks);
    const size_t listed = loops.list_reaching(estimates, padded_, cut.threshold, ids);
    const auto is_old_or_padding = [&](uint32_t id) {
      return id >= vocabulary_ || (!is_first && estimates[id] >= threshold);
    };
    const size_t added = std::remove_if(ids, ids + listed, is_old_or_padding) - ids;
    threshold = std::min(threshold, cut.threshold);
    exact_logits(added, logits);
    for (size_t i = 0; i < added; ++i) {
      if (!std::isnan(logits[i])) list[count++] = {std::min(logits[i], ceiling), ids[i]};
    }
    if (is_first) {
      // A cap shrinks the errors by its slope, which matters most near the threshold.
      const float slope =
          ranking.cap ? 1 - std::min(std::pow(threshold / ranking.cap, 2.f), 1.f) : 1;
      variance *= slope * slope;
      const float tail = loops.tail(estimates, scales_, padded_, variance, threshold, cut.max);
      ranking.normalizers[row] = log_normalizer(list, count, {cut.max, tail});
    }
    const size_t needed = std::min(ranks, ranking.k);
    sort_best(list + settled, count - settled, needed - settled);
    if (needed == ranking.k) break;
    settled = std::min(needed, count);
    // An id that this round missed may not displace a settled one later.
    if (settled) ceiling = std::nextafter(list[settled - 1].logit, -kInfinity);
  }
  ranking.write_top(row, list, count);
}

void Screen::rank(const Product& product, const Ranking& ranking) const {
  const size_t table_bytes = inputs_ / 2 * kCodes, block = std::min(kRowBlock, product.count);
  const size_t stride = padded_ + 16;  // a power of two would alias in the cache
  auto* tables = scratch<uint8_t, Screen>(block * table_bytes);
  auto* estimates = scratch<float, Screen>(block * stride);
  ScreenRow rows[kRowBlock];
  for (size_t start = 0; start < product.count; start += block) {
    const size_t count = std::min(block, product.count - start);
    for (size_t i = 0; i < count; ++i) {
      rows[i] = make_tables(product.rows + (start + i) * inputs_, product.row_scales[start + i],
                            tables + i * table_bytes);
    }
    const Scan scan{tables,  rows,         count,        inputs_,   codes_,
                    scales_, projections_, product.bias, estimates, stride};
    in_parallel(padded_ / kScreenBlock, 16, [&](size_t first, size_t last) {
      simd().screen->estimate(scan, first * kScreenBlock, last * kScreenBlock);
    });
    in_parallel(count, 1, [&](size_t first, size_t last) {
      for (size_t i = first; i < last; ++i) {
        float* own = estimates + i * stride;
        simd().cap_row(own, vocabulary_, ranking.cap);
        std::fill(own + vocabulary_, own + padded_, -kInfinity);
        rank_row(product, start + i, own, rows[i].variance, ranking);
      }
    });
  }
}

}  // namespace seqport::kernels
