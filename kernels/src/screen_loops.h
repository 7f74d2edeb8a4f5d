// The inner loops of the vocabulary screen. They check nothing, and give the same bits on every
// instruction set.
#pragma once

#include "simd.h"

namespace seqport::kernels {

// A 4-bit code stands for two weights. Codes lie in blocks of [inputs / 4][64 ids]: a byte's low
// half is for the first two of four inputs, and its high half for the other two.
constexpr size_t kCodes = 16, kScreenBlock = 64;
// The look-ups in this many neighbouring tables are added in 8 bits, and those sums in 16.
constexpr size_t kTableRun = 16, kRunInputs = 2 * kTableRun, kMostScreenInputs = 256 * kRunInputs;

// An id's estimate is (look-ups - zero_point) * scale * its scale + along * its projection +
// offset + its bias. The variance of its error is `variance` times the square of its scale.
struct ScreenRow {
  float zero_point, scale, along, offset, variance;
};

struct Scan {
  const uint8_t* tables;  // [count][inputs / 2][kCodes]
  const ScreenRow* rows;
  size_t count, inputs;
  const uint8_t* codes;
  const float *scales, *projections, *bias;  // of each id, padded like the codes
  float* estimates;                          // [count][stride]
  size_t stride;
};

// `count` and `groups` are multiples of kScreenBlock, and so are `first` and `last`.
struct ScreenLoops {
  void (*estimate)(const Scan&, size_t first, size_t last);
  // The maximum of each group, where an id's group is its remainder. `groups` is at most `count`.
  void (*group_maxima)(const float* values, size_t count, size_t groups, float* maxima);
  // The largest threshold that `n` of the values reach, or minus infinity.
  float (*nth_largest)(const float* values, size_t count, size_t n);
  // Lists the ids whose values reach `threshold`, in order, and returns their number.
  size_t (*list_reaching)(const float* values, size_t count, float threshold, uint32_t* ids);
  // The sum of exp(estimate - v / 2 - max) over the estimates below threshold + v, where v is
  // `variance` times the square of the id's scale.
  float (*tail)(const float* estimates, const float* scales, size_t count, float variance,
                float threshold, float max);
  // One row's exact logits. The product's `panels` are a row-major [columns][depth] matrix.
  void (*exact_logits)(const Product&, size_t row, const uint32_t* ids, size_t id_count,
                       float* logits);
};

}  // namespace seqport::kernels
