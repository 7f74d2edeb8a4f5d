// What the kernels share. They wait mostly for memory, so each issues many wide loads at once.
namespace seqport::kernels::cuda {

constexpr unsigned kWholeWarp = ~0u;
constexpr float kLowest = -3e38f;  // finite, so that subtracting it from itself gives zero
constexpr Half kMinusInfinity = 0xFC00;

// Eight fp16 values, which take one load.
struct alignas(16) Vector {
  unsigned pairs[kVectorSize / 2];

  __device__ Half operator[](int i) const { return pairs[i / 2] >> (i % 2 * 16); }
};

__device__ inline Vector load(const Half* from) { return *reinterpret_cast<const Vector*>(from); }

__device__ inline void store(Half* to, Vector value) { *reinterpret_cast<Vector*>(to) = value; }

__device__ inline Vector to_vector(const float* values) {
  Vector result;
  for (int i = 0; i < kVectorSize / 2; ++i)
    result.pairs[i] = to_half(values[2 * i]) | unsigned(to_half(values[2 * i + 1])) << 16;
  return result;
}

// Combines the values of a warp's threads whose numbers differ only in the bits of `among`. Every
// thread of the warp must call it, and each gets its result.
template <typename Combine>
__device__ float reduce(float value, int among, Combine combine) {
#pragma unroll
  for (int bit = 1; bit < kWarpSize; bit *= 2) {
    if (among & bit) value = combine(value, __shfl_xor_sync(kWholeWarp, value, bit));
  }
  return value;
}

__device__ inline float warp_sum(float value, int among = kWarpSize - 1) {
  return reduce(value, among, [](float a, float b) { return a + b; });
}

__device__ inline float warp_max(float value, int among = kWarpSize - 1) {
  return reduce(value, among, [](float a, float b) { return fmaxf(a, b); });
}

// Reduces over a block of whole warps. `shared` has a place for each warp, and serves one call.
template <typename Combine>
__device__ float reduce_block(float value, float* shared, float identity, Combine combine) {
  const int lane = threadIdx.x % kWarpSize;
  value = reduce(value, kWarpSize - 1, combine);
  if (lane == 0) shared[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return reduce(lane * kWarpSize < blockDim.x ? shared[lane] : identity, kWarpSize - 1, combine);
}

__device__ inline float block_sum(float value, float* shared) {
  return reduce_block(value, shared, 0, [](float a, float b) { return a + b; });
}

__device__ inline float block_max(float value, float* shared) {
  return reduce_block(value, shared, kLowest, [](float a, float b) { return fmaxf(a, b); });
}

}  // namespace seqport::kernels::cuda
