// Highway's own detection would need its library, where the rest needs only headers. Under Zig,
// __builtin_cpu_supports is always false.
#include "processor.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace seqport::kernels {

#if defined(__x86_64__)
namespace {

constexpr unsigned kAvxState = 0x6, kAvx512State = 0xe6;  // bits of XCR0

struct Leaf {
  explicit Leaf(unsigned number) { __get_cpuid_count(number, 0, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

// The registers that the operating system saves, and so the only ones that may be used.
[[gnu::target("xsave")]] unsigned saved_state() { return _xgetbv(0); }

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

}  // namespace
#endif

Processor this_processor() {
  Processor processor;
#if defined(__x86_64__)
  const Leaf basic(1), extended(7);
  const unsigned state = basic.ecx & bit_OSXSAVE ? saved_state() : 0;
  processor.has_avx2 = has_all(state, kAvxState) && has_all(basic.ecx, bit_FMA | bit_AES) &&
                       has_all(extended.ebx, bit_AVX2 | bit_BMI2);
  processor.has_avx512 = processor.has_avx2 && has_all(state, kAvx512State) &&
                         has_all(extended.ebx, bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  processor.has_dot_product = has_all(extended.ecx, bit_AVX512VNNI);
#elif defined(__ARM_FEATURE_DOTPROD)
  // The compiler's baseline includes it, as on macOS, where the baseline is the M1.
  processor.has_dot_product = true;
#elif defined(__aarch64__) && defined(__linux__)
  processor.has_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return processor;
}

}  // namespace seqport::kernels
