// Highway includes this file again for each instruction set.
#include "simd.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>

#define HWY_HEADER_ONLY
#define HWY_DISABLED_TARGETS                                                                \
  ~(HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_NEON_BF16 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | \
    HWY_SCALAR)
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
#include "simd/product.inc"
#include "simd/quads.inc"
#include "simd/attention.inc"
// clang-format on

constexpr Simd kSimd{round_row,
                     round_to_bytes,
                     list_sparse,
                     list_narrow,
                     kMostSparse,
                     kMostNarrow,
                     sum_panel,
                     multiply,
                     exponentials,
                     attention_scratch,
                     attend<uint8_t, int8_t>,
                     attend<float, float>};
#endif

}  // namespace seqport::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if HWY_ARCH_ARM_A64 && HWY_OS_LINUX
#include <sys/auxv.h>
#endif

namespace seqport::kernels {
namespace {

struct Candidate {
  bool is_supported;
  InstructionSet set;
};

// Highway's own dispatch would need its library, where the rest needs only headers.
const InstructionSet* choose() {
#if HWY_ARCH_X86_64
#define HAS __builtin_cpu_supports
  const bool avx2 = HAS("avx2") && HAS("fma") && HAS("bmi2") && HAS("aes"),
             avx512 = avx2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"),
             vnni = avx512 && HAS("avx512vnni") && HAS("avx512vbmi2") && HAS("gfni");
#endif
  static const Candidate candidates[] = {
#if HWY_TARGETS & HWY_AVX3_DL
      {vnni, {"avx512-vnni", &N_AVX3_DL::kSimd}},
#endif
#if HWY_TARGETS & HWY_AVX3
      {avx512, {"avx512", &N_AVX3::kSimd}},
#endif
#if HWY_TARGETS & HWY_AVX2
      {avx2, {"avx2", &N_AVX2::kSimd}},
#endif
#if (HWY_TARGETS & HWY_NEON_BF16) && HWY_OS_LINUX
      {(getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0, {"neon-dotprod", &N_NEON_BF16::kSimd}},
#endif
#if HWY_TARGETS & HWY_NEON_WITHOUT_AES
      {true, {"neon", &N_NEON_WITHOUT_AES::kSimd}},
#endif
      {false, {}}};
  const char* asked = std::getenv("SEQPORT_KERNELS");
  for (const auto& [is_supported, set] : candidates) {
    if (is_supported && (!asked || !*asked || !std::strcmp(asked, set.name))) return &set;
  }
  return nullptr;
}

}  // namespace

const InstructionSet* instruction_set() {
  static const InstructionSet* const chosen = choose();
  return chosen;
}

}  // namespace seqport::kernels
#endif
