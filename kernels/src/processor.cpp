// Highway's own detection would need its library, where the rest needs only headers.
#include "processor.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace seqport::kernels {

Processor this_processor() {
  Processor processor;
#if defined(__x86_64__)
#define HAS __builtin_cpu_supports
  processor.has_avx2 = HAS("avx2") && HAS("fma") && HAS("bmi2") && HAS("aes");
  processor.has_avx512 =
      processor.has_avx2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
  processor.has_dot_product = HAS("avx512vnni");
#undef HAS
#elif defined(__ARM_FEATURE_DOTPROD)
  // The compiler's baseline includes it, as on macOS, where the baseline is the M1.
  processor.has_dot_product = true;
#elif defined(__aarch64__) && defined(__linux__)
  processor.has_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return processor;
}

}  // namespace seqport::kernels
