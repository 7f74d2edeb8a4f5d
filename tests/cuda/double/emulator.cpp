// Runs seqport's CUDA kernels on the host, so that their values can be tested without a GPU.
//
// A block's threads are coroutines. Each runs until it waits for its warp or its block, so a
// missing barrier shows as a wrong result. Blocks run last to first.
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string>

#include "cuda/arguments.h"

namespace {

constexpr int kWarp = 32, kThreads = 1024;

struct Index {
  unsigned x;
} threadIdx, blockIdx, blockDim;

ucontext_t scheduler, threads[kThreads];
std::function<void()> kernel;
unsigned returned;

struct Barrier {
  unsigned waiting = 0, generation = 0;

  void wait(unsigned members) {
    const unsigned own = generation;
    if (++waiting == members) waiting = 0, ++generation;
    while (generation == own) swapcontext(&threads[threadIdx.x], &scheduler);
  }
} block, warps[kThreads / kWarp];

void __syncthreads() { block.wait(blockDim.x); }

int __syncthreads_count(bool holds) {
  static int count;
  count += holds;
  __syncthreads();
  const int all = count;
  __syncthreads();
  count = 0;
  __syncthreads();
  return all;
}

void __syncwarp() { warps[threadIdx.x / kWarp].wait(kWarp); }

float __shfl_xor_sync(unsigned, float own, int apart) {
  static float values[kThreads];
  values[threadIdx.x] = own;
  __syncwarp();
  const float other = values[threadIdx.x ^ apart];
  __syncwarp();
  return other;
}

unsigned __ballot_sync(unsigned, bool holds) {
  static bool votes[kThreads];
  votes[threadIdx.x] = holds;
  __syncwarp();
  unsigned bits = 0;
  for (int i = 0; i < kWarp; ++i) bits |= unsigned(votes[threadIdx.x / kWarp * kWarp + i]) << i;
  __syncwarp();
  return bits;
}

void wait_for_previous_kernel() {}

float rsqrtf(float value) { return 1 / std::sqrt(value); }
int atomicAdd(int* total, int term) { return (*total += term) - term; }

float to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
unsigned short to_half(float value) { return __builtin_bit_cast(unsigned short, _Float16(value)); }
unsigned short add(unsigned short a, unsigned short b) { return to_half(to_float(a) + to_float(b)); }

void run_block() {
  static char stacks[kThreads][1 << 16];
  static bool is_done[kThreads];
  for (unsigned i = 0; i < blockDim.x; ++i) {
    getcontext(&threads[i]);
    threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    threads[i].uc_link = &scheduler;
    is_done[i] = false;
    makecontext(&threads[i], [] { kernel(), is_done[threadIdx.x] = true, ++returned; }, 0);
  }
  for (returned = 0; returned < blockDim.x;) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
      if (!is_done[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
    }
  }
}

}  // namespace

using std::max, std::min;
#define __device__
#define __forceinline__ inline
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __expf expf
#define __popc __builtin_popcount
#include "cuda/common.cu"
// The kernels need what is above.
#include "cuda/attention.cu"
#include "cuda/linear.cu"
#include "cuda/norm.cu"
#include "cuda/rank.cu"

template <typename Arguments>
std::function<void(void*)> taking_any(void (*function)(Arguments)) {
  return [=](void* arguments) { function(*static_cast<Arguments*>(arguments)); };
}

extern "C" void emulate(const char* name, unsigned blocks, unsigned threads, void* arguments) {
  using namespace seqport::kernels::cuda;
  const std::map<std::string, std::function<void(void*)>> kernels{
      {"attend", taking_any(attend)}, {"multiply", taking_any(multiply)},
      {"finish", taking_any(finish)}, {"add_and_norm", taking_any(add_and_norm)},
      {"rank", taking_any(rank)}};
  kernel = [arguments, function = kernels.at(name)] { function(arguments); };
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) run_block();
}
