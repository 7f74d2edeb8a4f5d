#include "cuda/operators.h"

#include <algorithm>
#include <climits>

#include "cuda/arguments.h"
#include "cuda/library.h"
#include "cuda/module.h"

namespace seqport::kernels::cuda {
namespace {

constexpr int kWidestHead = kWarpSize * kVectorSize;
// With this many blocks, a GPU is full, and small ones waste less of it than large ones.
constexpr size_t kManyBlocks = 512;
// Our product reads the weights once for each row. Past this many in all, cuBLAS is quicker.
constexpr int64_t kMostWeightsRead = 1 << 22;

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

int whole_warps(int64_t threads) { return (threads + kWarpSize - 1) / kWarpSize * kWarpSize; }

// ONNX Runtime's own handle is already on the session's stream.
void multiply_with_cublas(Ort::KernelContext& context, const LinearArguments& a) {
  static const Library cublas("libcublas.so.13");
  constexpr int kResourceVersion = 1, kCublasHandle = 10002;  // of its cuda_resource.h
  constexpr int kAsIs = 0, kHalf = 2, kSumInFloat = 68, kAnyAlgorithm = -1;  // of cublas_api.h
  void* handle = nullptr;
  Ort::ThrowOnError(Ort::GetApi().KernelContext_GetResource(
      context.GetOrtKernelContext(), kResourceVersion, kCublasHandle, &handle));
  check(handle, "the CUDA provider has no cuBLAS handle");
  const float one = 1, zero = 0;
  cublas.call("cublasGemmEx", handle, kAsIs, kAsIs, a.columns, int(a.rows), a.inputs, &one,
              a.weight, kHalf, a.columns, a.x, kHalf, a.inputs, &zero, a.y, kHalf, a.columns,
              kSumInFloat, kAnyAlgorithm);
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
  arguments.cap = cap;
  arguments.group_bits = 0;
  while (kVectorSize << arguments.group_bits < arguments.head_size) ++arguments.group_bits;
  arguments.bias_head_stride = bias[1] == 1 ? 0 : queries * length;
  arguments.bias_row_stride = bias[0] == 1 ? 0 : bias[1] * queries * length;
  const size_t blocks = rows * heads * queries;
  const int warps = blocks < kManyBlocks ? kMostAttentionWarps : 1;
  launch("attend", blocks, warps * kWarpSize, context.GetGPUComputeStream(), &arguments);
}

HalfLinear::HalfLinear(Ort::ConstKernelInfo info) {
  int is_constant = 0;
  info.GetTensorConstantInput(1, &is_constant);
  check(is_constant, "HalfLinear's weight must be a constant");
}

void HalfLinear::compute(Ort::KernelContext& context) const {
  const Halves x(context, 0), weight(context, 1), bias(context, 2), floor(context, 3);
  check(weight.shape.size() == 2 && weight.size > 0 && weight.size <= INT_MAX &&
            weight[0] % kVectorSize == 0 && weight[1] % kVectorSize == 0,
        "a weight's two sizes must be multiples of 8");
  check(!x.shape.empty() && size_t(x.shape.back()) == weight[0] && x.size <= INT_MAX &&
            bias.is_absent_or(weight[1]) && floor.is_absent_or(weight[1]),
        "HalfLinear's inputs do not fit each other");
  Shape shape = x.shape;
  shape.back() = weight[1];

  LinearArguments a;
  a.x = bits(x);
  a.weight = bits(weight);
  a.bias = bits(bias);
  a.floor = bits(floor);
  a.y = half_output(context, 0, shape);
  a.rows = x.size / weight[0];
  a.inputs = weight[0];
  a.columns = weight[1];
  void* stream = context.GetGPUComputeStream();
  if (a.rows <= 1 || a.rows * int64_t(weight.size) <= kMostWeightsRead) {
    const int panels = (a.columns + kPanelColumns - 1) / kPanelColumns;
    const int threads = std::min(whole_warps(2 * a.inputs / kVectorSize), kMostLinearThreads);
    return launch("multiply", a.rows * panels, threads, stream, &a);
  }
  multiply_with_cublas(context, a);
  if (a.bias || a.floor) {
    constexpr int kThreads = 256, kEach = kThreads * kVectorSize;
    launch("finish", (a.rows * a.columns + kEach - 1) / kEach, kThreads, stream, &a);
  }
}

void HalfNorm::compute(Ort::KernelContext& context) const {
  const Halves branch(context, 0), skip(context, 1), gain(context, 2), shift(context, 3),
      bias(context, 4);
  const size_t width = gain.size;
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
  const int threads = whole_warps(width / kVectorSize);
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
