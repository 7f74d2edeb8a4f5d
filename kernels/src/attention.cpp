#include <algorithm>
#include <cmath>

#include "operators.h"
#include "team.h"

namespace seqport::kernels {
namespace {

constexpr size_t kPartWork = 1 << 12;  // products; less is not worth another thread
constexpr size_t kSlotsAhead = 8;      // floats lie too far apart for the processor to foresee
constexpr size_t kLargestInt8Head = 1 << 16;  // in a larger one, a score could overflow 32 bits

// The sizes that the queries, the bias and the state must agree on.
struct Layout {
  Layout(const Tensor<float>& queries, const Tensor<float>& bias, int64_t head_count, size_t length)
      : queries(queries), bias(bias), heads(head_count), slots(length) {
    check(queries.shape.size() == 3 && head_count > 0 && queries[2] && queries[2] % heads == 0,
          "the queries must be [batch, count, heads * size]");
    batch = queries[0], count = queries[1], width = queries[2], size = width / heads;
    check(bias.shape.size() == 4 && (bias[0] == batch || bias[0] == 1) &&
              (bias[1] == heads || bias[1] == 1) && bias[2] == count && bias[3] == slots,
          "the bias must be [batch, 1 or heads, queries, slots]");
  }

  const float* bias_of(size_t row, size_t head) const {
    const size_t matrix = (bias[0] == 1 ? 0 : row) * bias[1] + (bias[1] == 1 ? 0 : head);
    return bias.data + matrix * count * slots;
  }

  // Calls `visit(row, number, head, scratch)`, with all of the head set but its keys and values.
  template <typename Key, typename Value, typename Visit>
  void each_head(float* output, Visit visit) const {
    in_parallel(batch * heads, kPartWork / (count * slots * size + 1),
                [&](size_t first, size_t last) {
                  auto* space = scratch<float, Layout>(simd().attention_scratch(slots, size));
                  Head<Key, Value> head{};
                  head.count = count, head.stride = width, head.slots = slots, head.size = size;
                  size_t row = first / heads, number = first % heads;
                  for (size_t at = first; at < last; ++at) {
                    const size_t start = row * count * width + number * size;
                    head.queries = queries.data + start, head.output = output + start;
                    const float* own_bias = bias_of(row, number);
                    head.repeats_bias = at != first && own_bias == head.bias;
                    head.bias = own_bias;
                    visit(row, number, head, space);
                    if (++number == heads) number = 0, ++row;
                  }
                });
  }

  const Tensor<float>&queries, &bias;
  size_t heads, slots, batch, count, width, size;
};

// The cache with new slots: in place, if the driver bound the output to the input's buffer.
template <typename T>
class CacheWriter {
 public:
  CacheWriter(Ort::KernelContext& context, size_t index, const Tensor<T>& cache,
              const Tensor<float>& update, const Tensor<int64_t>& starts, const Layout& layout)
      : data_(cache.data), update_(update), starts_(starts), layout_(layout) {
    if (!starts.is_given) return;
    check(update.shape.size() == 3 && update[0] == layout.batch && update[2] == layout.width &&
              update[1] <= layout.slots && starts.size == layout.batch,
          "the new keys and values must be [batch, beams, heads * size]");
    check(std::all_of(starts.data, starts.data + starts.size,
                      [&](int64_t slot) { return size_t(slot) <= layout.slots - update[1]; }),
          "a slot is outside the cache");
    data_ = written_ = output<T>(context, index, cache.shape);
    if (written_ != cache.data) std::copy_n(cache.data, cache.size, written_);
  }

  // Returns the head's slots.
  const T* write(size_t row, size_t head) const {
    const size_t size = layout_.size, start = (row * layout_.heads + head) * layout_.slots * size;
    for (size_t beam = 0; written_ && beam < update_[1]; ++beam) {
      const float* from = update_.data + (row * update_[1] + beam) * layout_.width + head * size;
      auto* to = reinterpret_cast<uint8_t*>(written_ + start + (starts_.data[row] + beam) * size);
      simd().quantize_to_bytes(from, size, std::is_signed_v<T>, to);
    }
    return data_ + start;
  }

 private:
  const T* data_;
  T* written_ = nullptr;
  const Tensor<float>& update_;
  const Tensor<int64_t>& starts_;
  const Layout& layout_;
};

}  // namespace

void FloatAttention::compute(Ort::KernelContext& context) const {
  const Tensor<float> queries(context, 0), keys(context, 1), values(context, 2), bias(context, 3);
  check(keys.shape.size() == 3 && values.shape == keys.shape, "keys and values must be alike");
  const Layout layout(queries, bias, heads, keys[1]);
  check(keys[0] == layout.batch && keys[2] == layout.width, "the keys do not fit the queries");
  float* y = output<float>(context, 0, queries.shape);
  layout.each_head<float, float>(y, [&](size_t row, size_t number, auto& head, float* space) {
    const size_t start = row * layout.slots * layout.width + number * layout.size;
    head.keys = keys.data + start, head.values = values.data + start;
    head.slot_stride = layout.width, head.cap = cap;
    head.fetch_ahead = kSlotsAhead * layout.width;
    simd().attend_float(head, space);
  });
}

void Int8Attention::compute(Ort::KernelContext& context) const {
  const Tensor<uint8_t> keys(context, 1);
  const Tensor<int8_t> values(context, 2);
  const Tensor<float> queries(context, 0), bias(context, 3), score_scale(context, 4),
      value_scales(context, 5), new_keys(context, 6), new_values(context, 7);
  const Tensor<int64_t> starts(context, 8);
  check(keys.shape.size() == 4 && values.shape == keys.shape, "keys and values must be alike");
  const Layout layout(queries, bias, keys[1], keys[2]);
  check(keys[0] == layout.batch && keys[3] == layout.size, "the keys do not fit the queries");
  check(layout.size <= kLargestInt8Head, "the heads are too large");
  check((score_scale.size == 1 || score_scale.size == layout.heads) &&
            value_scales.size == layout.width,
        "the scales do not fit the heads");
  const CacheWriter<uint8_t> key_cache(context, 1, keys, new_keys, starts, layout);
  const CacheWriter<int8_t> value_cache(context, 2, values, new_values, starts, layout);
  float* y = output<float>(context, 0, queries.shape);
  layout.each_head<uint8_t, int8_t>(y, [&](size_t row, size_t number, auto& head, float* space) {
    head.keys = key_cache.write(row, number), head.values = value_cache.write(row, number);
    head.slot_stride = layout.size, head.score_scale = score_scale.data[number % score_scale.size];
    head.value_scales = value_scales.data + number * layout.size, head.cap = cap;
    head.fetch_ahead = layout.slots * layout.size;  // to the next head
    simd().attend_int8(head, space);
  });
}

}  // namespace seqport::kernels
