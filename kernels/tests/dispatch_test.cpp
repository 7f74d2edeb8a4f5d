// Prints the instruction set that is chosen for an x86 processor whose features are the arguments,
// such as `avx2 fma`. This stands in for processors that no emulator has, and runs none of the
// loops.
#include <cstdio>
#include <set>
#include <string>

#include "simd.h"

static std::set<std::string> features;

#define __builtin_cpu_supports(feature) (features.count(feature) != 0)
#include "processor.cpp"

int main(int count, char** arguments) {
  features.insert(arguments + 1, arguments + count);
  const auto* chosen = seqport::kernels::instruction_set();
  std::puts(chosen ? chosen->name : "none");
}
