#include "cuda/operators.h"

#include <climits>

#include "cuda/arguments.h"
#include "cuda/module.h"

namespace seqport::kernels::cuda {
namespace {

constexpr int kWidestHead = kWarpSize * kVectorSize;
// With this many blocks, a GPU is full, and small ones waste less of it than large ones.
constexpr size_t kManyBlocks = 512;

using Halves = Tensor<Ort::Float16_t>;

// The kernels read and write whole vectors.
template <typename T>
T* aligned(T* address) {
  check(reinterpret_cast<uintptr_t>(address) % 16 == 0, "a tensor is not aligned to 16 bytes");
  return address;
}

const Half* bits(const Halves& tensor) {
  return aligned(reinterpret_cast<const Half*>(tensor.data));
}

const Long* longs(const Tensor<int64_t>& tensor) {
  return reinterpret_cast<const Long*>(tensor.data);
}

Half* half_output(Ort::KernelContext& context, size_t index, const Shape& shape) {
  return aligned(reinterpret_cast<Half*>(output<Ort::Float16_t>(context, index, shape)));
}

// A driver binds the output to the input's buffer, and then there is nothing to copy.
Half* next_cache(Ort::KernelContext& context, size_t index, const Halves& cache) {
  Half* next = half_output(context, index, cache.shape);
  if (next != bits(cache))
    copy(next, cache.data, cache.size * sizeof(Half), context.GetGPUComputeStream());
  return next;
}

}  // namespace

void HalfAttention::compute(Ort::KernelContext& context) const {
  const Halves projected(context, 0), keys(context, 1), values(context, 2), bias(context, 3);
  const Tensor<int64_t> slots(context, 4);
  check(projected.shape.size() == 3 && keys.shape.size() == 3 && values.shape == keys.shape &&
            bias.shape.size() == 4,
        "HalfAttention's inputs have the wrong ranks");
  const int64_t rows = keys[0], length = keys[1], width = keys[2], queries = projected[1];
  check(
      heads > 0 && width > 0 && width % (heads * kVectorSize) == 0 && width / heads <= kWidestHead,
      "a head's size must be a multiple of 8, up to 256");
  check(projected.shape == Shape{rows, queries, slots.is_given ? 3 * width : width} &&
            slots.is_absent_or(rows) && length * width <= INT_MAX && projected.size <= INT_MAX,
        "the queries do not fit the keys");
  check((bias[0] == 1 || bias[0] == size_t(rows)) && (bias[1] == 1 || bias[1] == size_t(heads)) &&
            bias[2] == size_t(queries) && bias[3] == size_t(length),
        "the bias does not fit the scores");

  AttentionArguments arguments;
  arguments.projected = bits(projected);
  // Without slots, the kernel only reads these.
  arguments.keys = slots.is_given ? next_cache(context, 1, keys) : const_cast<Half*>(bits(keys));
  arguments.values =
      slots.is_given ? next_cache(context, 2, values) : const_cast<Half*>(bits(values));
  arguments.bias = bits(bias);
  arguments.slots = longs(slots);
  arguments.attended = half_output(context, 0, {rows, queries, width});
  arguments.queries = queries;
  arguments.length = length;
  arguments.heads = heads;
  arguments.head_size = width / heads;
  arguments.group_bits = 0;
  while (kVectorSize << arguments.group_bits < arguments.head_size) ++arguments.group_bits;
  arguments.bias_head_stride = bias[1] == 1 ? 0 : queries * length;
  arguments.bias_row_stride = bias[0] == 1 ? 0 : bias[1] * queries * length;
  const size_t blocks = rows * heads * queries;
  const int warps = blocks < kManyBlocks ? kMostAttentionWarps : 1;
  launch("attend", blocks, warps * kWarpSize, context.GetGPUComputeStream(), &arguments);
}

void HalfNorm::compute(Ort::KernelContext& context) const {
  const Halves branch(context, 0), skip(context, 1), gain(context, 2), shift(context, 3),
      bias(context, 4);
  const size_t width = gain.size, per_warp = kWarpSize * kVectorSize;
  check(width > 0 && width % kVectorSize == 0 && width <= kMostThreads * kVectorSize,
        "a norm's width must be a multiple of 8, up to 8,192");
  check(!branch.shape.empty() && size_t(branch.shape.back()) == width &&
            skip.shape == branch.shape && shift.is_absent_or(width) && bias.is_absent_or(width),
        "HalfNorm's inputs do not fit each other");

  NormArguments arguments;
  arguments.branch = bits(branch);
  arguments.skip = bits(skip);
  arguments.gain = bits(gain);
  arguments.shift = bits(shift);
  arguments.bias = bits(bias);
  arguments.normed = half_output(context, 0, branch.shape);
  arguments.summed = context.GetOutputCount() > 1 ? half_output(context, 1, branch.shape) : nullptr;
  arguments.width = width;
  arguments.epsilon = epsilon;
  arguments.is_rms = is_rms;
  const int threads = (width + per_warp - 1) / per_warp * kWarpSize;
  launch("add_and_norm", branch.size / width, threads, context.GetGPUComputeStream(), &arguments);
}

void HalfRank::compute(Ort::KernelContext& context) const {
  const Halves products(context, 0), bias(context, 1);
  const Tensor<int64_t> k(context, 2), wanted_ids(context, 3);
  check(products.shape.size() == 2 && products[1] < INT_MAX / 2 && bias.is_absent_or(products[1]) &&
            wanted_ids.shape.size() == 2 && wanted_ids[0] == products[0] && wanted_ids[1] < INT_MAX,
        "HalfRank's inputs do not fit each other");
  const int64_t rows = products[0], vocabulary = products[1];
  check(vocabulary % kVectorSize == 0, "the vocabulary must be padded to a multiple of 8");
  check(k.size == 1 && *k.data >= 1 && *k.data <= vocabulary,
        "k must be from 1 to the vocabulary's size");

  RankArguments arguments;
  arguments.products = bits(products);
  arguments.bias = bits(bias);
  arguments.wanted_ids = longs(wanted_ids);
  arguments.top_ids = reinterpret_cast<Long*>(output<int64_t>(context, 0, {rows, *k.data}));
  arguments.top_logits = output<float>(context, 1, {rows, *k.data});
  arguments.wanted_logits = output<float>(context, 2, wanted_ids.shape);
  arguments.log_normalizer = output<float>(context, 3, {rows, 1});
  arguments.vocabulary = vocabulary;
  arguments.k = *k.data;
  arguments.wanted = wanted_ids[1];
  const int threads = size_t(rows) < kManyBlocks / 4 ? kMostThreads : kMostThreads / 2;
  launch("rank", rows, threads, context.GetGPUComputeStream(), &arguments);
}

}  // namespace seqport::kernels::cuda
