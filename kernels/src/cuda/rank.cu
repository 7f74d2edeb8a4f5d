// HalfRank. A block serves one row of logits: its best k, its wanted ones, and its normalizer.
//
// Each thread finds the best of its share of the row. At least k logits reach the k-th highest of
// those bests, and seldom many more. Only they are collected and sorted.
namespace seqport::kernels::cuda {

// A logit's 16 bits, made to order as integers do, and then its id's complement. No two are equal,
// and of equal logits the lower id has the greater key, as TopK requires.
using Key = unsigned long long;

constexpr int kIdBits = 32, kLogitBits = 16;
constexpr int kSharedKeys = 2048;  // more are sorted in `top_ids`
constexpr int kVectorsInFlight = 2;

__device__ inline unsigned ordered(Half logit) {
  return logit ^ (logit & 0x8000 ? 0xFFFF : 0x8000);
}

__device__ inline Key key_of(Half logit, int id) {
  return Key(ordered(logit)) << kIdBits | ~unsigned(id);
}

struct Row {
  const Half *products, *bias;
  int size;

  __device__ Half operator[](int id) const { return add(products[id], bias ? bias[id] : 0); }

  // Calls visit(logits, id) for each vector of this thread's share. `id` is its first logit's.
  template <typename Visit>
  __device__ void for_own(Visit visit) const {
    const int step = blockDim.x * kVectorSize;
    for (int start = threadIdx.x * kVectorSize; start < size; start += step * kVectorsInFlight) {
      Vector terms[kVectorsInFlight], biases[kVectorsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kVectorsInFlight; ++i) {
        const int id = min(start + i * step, size - kVectorSize);
        terms[i] = load(products + id);
        if (bias) biases[i] = load(bias + id);
      }
#pragma unroll
      for (int i = 0; i < kVectorsInFlight; ++i) {
        Half logits[kVectorSize];
        for (int j = 0; j < kVectorSize; ++j) logits[j] = add(terms[i][j], biases[i][j]);
        if (start + i * step < size) visit(logits, start + i * step);
      }
    }
  }
};

// The highest value of so many bits that `is_reached`, a bit at a time.
template <typename Test>
__device__ Key highest(int bits, Test is_reached) {
  Key found = 0;
  for (Key bit = Key(1) << (bits - 1); bit; bit /= 2) {
    if (is_reached(found | bit)) found |= bit;
  }
  return found;
}

// Counts the row's keys from `floor` up, and stores as many as there is room for.
__device__ inline int collect(Row row, Key own_best, Key floor, Key* keys, int room) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (own_best >= floor) {
    row.for_own([&](const Half* logits, int id) {
      for (int i = 0; i < kVectorSize; ++i) {
        const Key key = key_of(logits[i], id + i);
        if (key < floor) continue;
        if (const int place = atomicAdd(&count, 1); place < room) keys[place] = key;
      }
    });
  }
  __syncthreads();
  const int found = count;
  __syncthreads();  // before a later call clears it
  return found;
}

// A bitonic sort in which every exchange puts the greater key first, so any count will do.
__device__ inline void sort_descending(Key* keys, int count) {
  for (int run = 2; run < 2 * count; run *= 2) {
    for (int apart = run / 2; apart; apart /= 2) {
      for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const int j = i ^ (apart == run / 2 ? run - 1 : apart);
        if (j <= i || j >= count) continue;
        if (const Key first = keys[i], second = keys[j]; first < second)
          keys[i] = second, keys[j] = first;
      }
      __syncthreads();
    }
  }
}

extern "C" __global__ void __launch_bounds__(kMostThreads) rank(RankArguments a) {
  const Long number = blockIdx.x;
  const Row row{a.products + number * a.vocabulary, a.bias, a.vocabulary};
  wait_for_previous_kernel();
  float peak = kLowest, total = 0;  // an online softmax; a NaN or an infinity spoils the total
  row.for_own([&](const Half* logits, int) {
    float higher = peak;
    for (int i = 0; i < kVectorSize; ++i) higher = fmaxf(higher, to_float(logits[i]));
    total *= __expf(peak - higher);
    peak = higher;
    for (int i = 0; i < kVectorSize; ++i) total += __expf(to_float(logits[i]) - peak);
  });

  __shared__ float peaks[kWarpSize], totals[kWarpSize];
  const float row_peak = block_max(peak, peaks);
  const float row_total = block_sum(total * __expf(peak - row_peak), totals);
  if (threadIdx.x == 0) a.log_normalizer[number] = row_peak + logf(row_total);
  for (int i = threadIdx.x; i < a.wanted; i += blockDim.x) {
    const Long id = a.wanted_ids[number * a.wanted + i];
    a.wanted_logits[number * a.wanted + i] =
        to_float(id >= 0 && id < a.vocabulary ? row[id] : kMinusInfinity);
  }

  __shared__ Key shared_keys[kSharedKeys];
  Long* top_ids = a.top_ids + number * a.k;
  Key* keys = a.k <= kSharedKeys ? shared_keys : reinterpret_cast<Key*>(top_ids);
  const int room = max(a.k, kSharedKeys);
  const unsigned best = ordered(to_half(peak));
  const Key own_best = Key(best) << kIdBits | ~0u;  // or a little above
  Key floor =
      highest(kLogitBits, [&](Key logit) { return __syncthreads_count(best >= logit) >= a.k; })
      << kIdBits;
  int count = collect(row, own_best, floor, keys, room);
  if (count > room) {  // k is large, or many logits are equal: find the k-th key itself
    floor = highest(kLogitBits + kIdBits,
                    [&](Key key) { return collect(row, own_best, key, nullptr, 0) >= a.k; });
    count = collect(row, own_best, floor, keys, room);
  }
  sort_descending(keys, count);
  for (int i = threadIdx.x; i < a.k; i += blockDim.x) {
    const int id = i < count ? ~unsigned(keys[i]) : 0;  // only NaNs can leave too few
    top_ids[i] = id;
    a.top_logits[number * a.k + i] = to_float(row[id]);
  }
}

}  // namespace seqport::kernels::cuda
