// Ranking a large vocabulary from estimates of all its logits, and exact products for the best.
// docs/kernels.md describes the method, and export/int8/screen.py makes the operands.
#pragma once

#include "ranking.h"
#include "screen_loops.h"
#include "tensors.h"

namespace seqport::kernels {

class Screen {
 public:
  static constexpr size_t kFirstOperand = 8;  // of Rank's

  // Checks the operands' shapes. It points into them, so it lasts for one call.
  Screen(const Ort::KernelContext& context, size_t inputs, size_t vocabulary);

  // The product's rows have a zero point of 128, and its weight is row-major.
  void rank(const Product& product, const Ranking& ranking) const;

 private:
  ScreenRow make_tables(const uint8_t* quantized, float row_scale, uint8_t* tables) const;
  void rank_row(const Product& product, size_t row, const float* estimates, float variance,
                const Ranking& ranking) const;

  size_t inputs_, vocabulary_, padded_;
  const uint8_t* codes_;
  const float *codebook_, *mean_weights_, *direction_, *scales_, *projections_;
  float distortion_;
};

}  // namespace seqport::kernels
