// Prints the instruction set that is chosen for an x86 processor whose features are the arguments,
// such as `avx2 fma`. This stands in for processors that no emulator has, and runs none of the
// loops.
#include <cpuid.h>
#include <immintrin.h>

#include <cstdio>
#include <set>
#include <string>

#include "simd.h"

static std::set<std::string> features;

static unsigned bit(const char* feature, int position) {
  return features.count(feature) << position;
}

// The positions are those of Intel's manual.
static void cpuid(unsigned leaf, unsigned* ebx, unsigned* ecx) {
  if (leaf == 1) *ecx = bit("fma", 12) | bit("aes", 25) | bit("xsave", 27);
  if (leaf != 7) return;
  *ebx = bit("avx2", 5) | bit("bmi2", 8) | bit("avx512dq", 17) | bit("avx512bw", 30) |
         bit("avx512vl", 31);
  *ecx = bit("avx512vnni", 11);
}

#undef _xgetbv
#define _xgetbv(index) (features.count("avx512f") ? 0xe7 : features.count("avx") ? 0x7 : 0x3)
#define __get_cpuid_count(leaf, subleaf, eax, ebx, ecx, edx) cpuid(leaf, ebx, ecx)
#include "processor.cpp"

int main(int count, char** arguments) {
  features.insert(arguments + 1, arguments + count);
  const auto* chosen = seqport::kernels::instruction_set();
  std::puts(chosen ? chosen->name : "none");
}
