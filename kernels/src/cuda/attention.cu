// HalfAttention. A block serves one head of one query, and reads only the slots that it sees.
//
// The block's warps take the slots in turn. A warp lists the visible ones of its share, and its
// threads form groups to read them: a group takes one key at a time, a vector to each thread.
namespace seqport::kernels::cuda {

constexpr float kHidden = -65504;  // the bias of a masked slot: fp16's lowest value
constexpr int kKeysInFlight = 4;   // for each group
constexpr int kBiasesInFlight = 4;
constexpr int kMostAttentionThreads = kMostAttentionWarps * kWarpSize;
constexpr int kListed = kBiasesInFlight * kWarpSize;

struct Visible {
  int slot;
  float bias;
};

// Lists the visible ones among kListed slots, `step` apart, and returns their number.
__device__ inline int list_visible(const Half* bias, int first, int step, int end, Visible* list) {
  const int lane = threadIdx.x % kWarpSize;
  Half biases[kBiasesInFlight];
#pragma unroll
  for (int i = 0; i < kBiasesInFlight; ++i)
    biases[i] = bias[min(first + (i * kWarpSize + lane) * step, end - 1)];
  int count = 0;
  __syncwarp();  // the previous list has been read
#pragma unroll
  for (int i = 0; i < kBiasesInFlight; ++i) {
    const Visible own{first + (i * kWarpSize + lane) * step, to_float(biases[i])};
    const bool is_visible = own.slot < end && !(own.bias <= kHidden);
    const unsigned visible = __ballot_sync(kWholeWarp, is_visible);
    if (is_visible) list[count + __popc(visible & ((1u << lane) - 1))] = own;
    count += __popc(visible);
  }
  __syncwarp();
  return count;
}

// An online softmax, with the weighted sum of a vector of the values.
struct Mixture {
  float peak = kLowest, total = 0, values[kVectorSize] = {};

  __device__ void raise_peak(float higher) {
    const float shrink = __expf(peak - higher);
    peak = higher;
    total *= shrink;
    for (float& value : values) value *= shrink;
  }

  __device__ void add(float score, Vector value) {
    const float weight = __expf(score - peak);
    total += weight;
    for (int i = 0; i < kVectorSize; ++i) values[i] += weight * to_float(value[i]);
  }

  __device__ void merge_in_warp(int among) {
    raise_peak(warp_max(peak, among));
    total = warp_sum(total, among);
    for (float& value : values) value = warp_sum(value, among);
  }
};

__device__ __forceinline__ void attend_in_groups(AttentionArguments a, int group_bits) {
  const int query = blockIdx.x % a.queries, head = blockIdx.x / a.queries % a.heads;
  const Long row = blockIdx.x / a.queries / a.heads;
  const int warp = threadIdx.x / kWarpSize, warps = blockDim.x / kWarpSize;
  const int group_size = 1 << group_bits, groups = kWarpSize >> group_bits;
  const int member = threadIdx.x & (group_size - 1);
  const int group = threadIdx.x % kWarpSize >> group_bits;
  const bool has_channels = member * kVectorSize < a.head_size;

  const int width = a.heads * a.head_size, stride = a.slots ? 3 * width : width;
  const int channel = head * a.head_size + (has_channels ? member * kVectorSize : 0);
  const Half* projected = a.projected + row * a.queries * stride + channel;
  Half* keys = a.keys + row * a.length * width + channel;
  Half* values = a.values + row * a.length * width + channel;
  const Half* bias =
      a.bias + row * a.bias_row_stride + head * a.bias_head_stride + Long(query) * a.length;
  wait_for_previous_kernel();
  const unsigned first_new = a.slots ? a.slots[row] : a.length;
  const Vector q = has_channels ? load(projected + query * stride + stride - width) : Vector{};

  __shared__ Visible lists[kMostAttentionWarps][kListed];
  Mixture mixture;
  for (int first = warp; first < a.length; first += warps * kListed) {
    const int count = list_visible(bias, first, warps, a.length, lists[warp]);
    for (int start = 0; start < count; start += groups * kKeysInFlight) {
      Vector k[kKeysInFlight], v[kKeysInFlight];
      float scores[kKeysInFlight], peak = mixture.peak;
#pragma unroll
      for (int i = 0; i < kKeysInFlight; ++i) {
        const int place = start + i * groups + group;
        const Visible seen = lists[warp][min(place, count - 1)];
        // Other blocks are still writing this step's slots, so those are read from the projection.
        const unsigned newcomer = seen.slot - first_new;
        const bool is_new = newcomer < a.queries;
        k[i] = load(is_new ? projected + newcomer * stride : keys + seen.slot * width);
        v[i] = load(is_new ? projected + newcomer * stride + width : values + seen.slot * width);
        scores[i] = place < count ? seen.bias : to_float(kMinusInfinity);
      }
#pragma unroll
      for (int i = 0; i < kKeysInFlight; ++i) {
        float product = 0;
        for (int c = 0; c < kVectorSize; ++c) product += to_float(q[c]) * to_float(k[i][c]);
        product = warp_sum(product, group_size - 1);
        peak = fmaxf(peak, scores[i] += a.cap ? a.cap * tanhf(product / a.cap) : product);
      }
      mixture.raise_peak(peak);
#pragma unroll
      for (int i = 0; i < kKeysInFlight; ++i) mixture.add(scores[i], v[i]);
    }
  }
  mixture.merge_in_warp(kWarpSize - group_size);

  if (warps > 1) {
    __shared__ float parts[kMostAttentionWarps][kVectorSize][kWarpSize];
    __shared__ float peaks[kMostAttentionWarps], totals[kMostAttentionWarps];
    if (threadIdx.x % kWarpSize == 0) peaks[warp] = mixture.peak, totals[warp] = mixture.total;
    for (int c = 0; c < kVectorSize && group == 0; ++c) parts[warp][c][member] = mixture.values[c];
    __syncthreads();
    for (int other = 1; other < warps && warp == 0; ++other) {
      mixture.raise_peak(fmaxf(mixture.peak, peaks[other]));
      const float weight = __expf(peaks[other] - mixture.peak);
      mixture.total += weight * totals[other];
      for (int c = 0; c < kVectorSize; ++c) mixture.values[c] += weight * parts[other][c][member];
    }
  }
  if (group != 0 || !has_channels) return;
  if (warp == 0) {
    const float scale = mixture.total == 0 ? 0 : 1 / mixture.total;
    for (float& value : mixture.values) value *= scale;
    store(a.attended + (row * a.queries + query) * width + channel, to_vector(mixture.values));
  }
  if (const unsigned slot = first_new + query; warp == warps - 1 && slot < a.length) {
    store(keys + slot * width, load(projected + query * stride));
    store(values + slot * width, load(projected + query * stride + width));
  }
}

extern "C" __global__ void __launch_bounds__(kMostAttentionThreads) attend(AttentionArguments a) {
  constexpr int kUsualBits = 3;  // for heads of 64. As a constant, it removes most branches.
  if (a.group_bits == kUsualBits)
    attend_in_groups(a, kUsualBits);
  else
    attend_in_groups(a, a.group_bits);
}

}  // namespace seqport::kernels::cuda
