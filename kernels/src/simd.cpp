// Compiles the inner loops for each instruction set, and chooses one. Highway includes this file
// again for each of its targets.
#include "simd.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include "processor.h"
#include "screen_loops.h"

// Highway's targets with a dot product also require features that Cascade Lake, Neoverse N1 and
// Apple's M1 lack. So they are not used, and the dot product is added to the targets below them.
#define HWY_HEADER_ONLY
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR)
#define HWY_TARGET_INCLUDE "simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#define UNROLLED _Pragma("GCC unroll 8")

HWY_BEFORE_NAMESPACE();
namespace seqport::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
namespace hn = hwy::HWY_NAMESPACE;

// clang-format off
#include "simd/rows.inc"
#include "simd/quantize.inc"
#include "simd/attention.inc"
#include "simd/screen.inc"

namespace plain {
constexpr bool kHasDotProduct = false;
#include "simd/product.inc"
#include "simd/quads.inc"
#include "simd/instruction_set.inc"
}  // namespace plain

#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
namespace dot_product {
constexpr bool kHasDotProduct = true;
#include "simd/product.inc"
#include "simd/quads.inc"
#include "simd/instruction_set.inc"
}  // namespace dot_product
#endif
// clang-format on
#endif

}  // namespace seqport::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace seqport::kernels {
namespace {

struct Candidate {
  bool is_supported;
  const InstructionSet* set;
};

const InstructionSet* choose([[maybe_unused]] const Processor& processor) {
  const Candidate best_first[] = {
#if HWY_TARGETS & HWY_AVX3
      {processor.has_avx512 && processor.has_dot_product, &N_AVX3::dot_product::kInstructionSet},
      {processor.has_avx512, &N_AVX3::plain::kInstructionSet},
#endif
#if HWY_TARGETS & HWY_AVX2
      {processor.has_avx2, &N_AVX2::plain::kInstructionSet},
#endif
#if HWY_TARGETS & HWY_NEON_WITHOUT_AES
#if HWY_ARCH_ARM_A64
      {processor.has_dot_product, &N_NEON_WITHOUT_AES::dot_product::kInstructionSet},
#endif
      {true, &N_NEON_WITHOUT_AES::plain::kInstructionSet},
#endif
      {false, nullptr}};
  const char* asked = std::getenv("SEQPORT_KERNELS");
  for (const auto& [is_supported, set] : best_first) {
    if (is_supported && (!asked || !*asked || !std::strcmp(asked, set->name))) return set;
  }
  return nullptr;
}

}  // namespace

const InstructionSet* instruction_set() {
  static const InstructionSet* const chosen = choose(this_processor());
  return chosen;
}

}  // namespace seqport::kernels
#endif
