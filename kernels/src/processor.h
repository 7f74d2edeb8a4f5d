// The processor's features that decide which instruction set the kernels use.
#pragma once

namespace seqport::kernels {

struct Processor {
  bool has_avx2 = false;
  bool has_avx512 = false;
  bool has_dot_product = false;  // of bytes: AVX-512 VNNI on x86, FEAT_DotProd on Arm
};

Processor this_processor();

}  // namespace seqport::kernels
