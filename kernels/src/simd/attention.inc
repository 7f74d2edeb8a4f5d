// Attention over only the slots that the queries may see. Up to four queries share each read.

constexpr size_t kQueries = 4, kChunk = 4 * kLanes;  // a head is padded to whole chunks

size_t attention_scratch(size_t slots, size_t size) {
  return (kQueries + 1) * (slots + 2 * kLanes) + 2 * (kQueries + slots) * round_up(size, kChunk);
}

template <typename T>
HWY_INLINE Vector widen(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(f32, from);
  } else {
    const auto narrow = hn::LoadU(hn::Rebind<T, Floats>(), from);
    return hn::ConvertTo(f32, hn::PromoteTo(hn::RebindToSigned<Floats>(), narrow));
  }
}

// One block of queries. Its members point into the scratch space.
template <size_t kCount, typename Key, typename Value>
struct Block {
  static constexpr bool kIsFloat = std::is_same_v<Value, float>;

  const Head<Key, Value>& head;
  const float* bias;
  size_t size, room;  // a padded head, and a padded row of weights
  float *queries, *mixed, *weights;
  uint32_t* visible;
  size_t seen = 0;

  HWY_INLINE void find_visible() {
    const hn::RebindToUnsigned<Floats> u32;
    each_vector(head.slots, [&](size_t at, size_t n) HWY_ATTR {
      auto most = hn::Set(f32, -kInfinity);
      for (size_t q = 0; q < kCount; ++q)
        most = hn::Max(most, load(f32, bias + q * head.slots + at, n, -kInfinity));
      const auto shown = hn::RebindMask(u32, hn::Gt(most, hn::Set(f32, kMasked)));
      seen += hn::CompressStore(hn::Iota(u32, at), shown, u32, visible + seen);
    });
  }

  // The address may lie past the state.
  template <typename T>
  HWY_INLINE void fetch_later(const T* chunk) const {
    const auto later = reinterpret_cast<uintptr_t>(chunk) + head.fetch_ahead * sizeof(T);
    for (size_t line = 0; line < kChunk * sizeof(T); line += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(later + line));
  }

  HWY_INLINE void score() {
    for (size_t i = 0; i < seen; ++i) {
      const size_t slot = visible[i], at = slot * head.slot_stride;
      Vector dots[kCount];
      UNROLLED for (auto& dot : dots) dot = hn::Zero(f32);
      for (size_t chunk = 0; chunk < size; chunk += kChunk) {
        fetch_later(head.keys + at + chunk);
        if (!kIsFloat) fetch_later(head.values + at + chunk);
        UNROLLED for (size_t c = 0; c < kChunk; c += kLanes) {
          const auto key = widen(head.keys + at + chunk + c);
          UNROLLED for (size_t q = 0; q < kCount; ++q) {
            dots[q] = hn::MulAdd(key, hn::LoadU(f32, queries + q * size + chunk + c), dots[q]);
          }
        }
      }
      UNROLLED for (size_t q = 0; q < kCount; ++q) {
        weights[q * room + i] =
            hn::ReduceSum(f32, dots[q]) * head.score_scale + bias[q * head.slots + slot];
      }
    }
  }

  HWY_INLINE void softmax(float* row) const {
    const size_t padded = round_up(seen, kLanes);
    hn::StoreU(hn::Set(f32, -kInfinity), f32, row + seen);
    const auto most = hn::Set(f32, maximum(f32, row, padded));
    auto sum = hn::Zero(f32);
    for (size_t at = 0; at < padded; at += kLanes) {
      const auto weight = exponential(f32, hn::Sub(hn::LoadU(f32, row + at), most));
      hn::StoreU(weight, f32, row + at);
      sum = hn::Add(sum, weight);
    }
    const auto inverse = hn::Set(f32, 1 / hn::ReduceSum(f32, sum));
    for (size_t at = 0; at < padded; at += kLanes)
      hn::StoreU(hn::Mul(hn::LoadU(f32, row + at), inverse), f32, row + at);
  }

  // In 255ths, by rounding the running total, as the operator's body does. Slots that get no share
  // are then no longer visible.
  HWY_INLINE void quantize_probabilities() {
    float totals[kCount] = {}, given[kCount] = {};
    size_t kept = 0;
    for (size_t i = 0; i < seen; ++i) {
      float shares = 0;
      UNROLLED for (size_t q = 0; q < kCount; ++q) {
        const float due = std::rint((totals[q] += weights[q * room + i]) * 255);
        shares += weights[q * room + kept] = due - given[q];
        given[q] = due;
      }
      visible[kept] = visible[i];
      kept += shares != 0;
    }
    seen = kept;
  }

  HWY_INLINE void mix() {
    constexpr size_t kVectors = kCount <= 2 ? 4 : 2;
    for (size_t chunk = 0; chunk < size; chunk += kVectors * kLanes) {
      Vector sums[kCount * kVectors];
      UNROLLED for (auto& sum : sums) sum = hn::Zero(f32);
      for (size_t i = 0; i < seen; ++i) {
        const Value* values = head.values + visible[i] * head.slot_stride + chunk;
        if (kIsFloat) fetch_later(values);  // any sooner, and their stride would evict them
        UNROLLED for (size_t v = 0; v < kVectors; ++v) {
          const auto value = widen(values + v * kLanes);
          UNROLLED for (size_t q = 0; q < kCount; ++q) {
            auto& sum = sums[q * kVectors + v];
            sum = hn::MulAdd(value, hn::Set(f32, weights[q * room + i]), sum);
          }
        }
      }
      UNROLLED for (size_t j = 0; j < kCount * kVectors; ++j) {
        hn::StoreU(sums[j], f32, mixed + j / kVectors * size + chunk + j % kVectors * kLanes);
      }
    }
  }
};

template <size_t kCount = kQueries, typename Key, typename Value>
void attend_block(const Head<Key, Value>& head, size_t first, float* scratch) {
  if constexpr (kCount > 1) {
    if (head.count - first < kCount) return attend_block<kCount - 1>(head, first, scratch);
  }
  const size_t size = round_up(head.size, kChunk), room = head.slots + 2 * kLanes;
  float *mixed = scratch + kQueries * size, *weights = mixed + kQueries * size;
  Block<kCount, Key, Value> block{head,    head.bias + first * head.slots,
                                  size,    room,
                                  scratch, mixed,
                                  weights, reinterpret_cast<uint32_t*>(weights + kQueries * room)};
  const float* scales = head.value_scales;
  for (size_t q = 0; q < kCount; ++q) {
    std::fill(scratch + q * size + head.size, scratch + (q + 1) * size, 0.f);
    each_vector(head.size, [&](size_t at, size_t n) HWY_ATTR {
      auto x = load(f32, head.queries + (first + q) * head.stride + at, n);
      if (scales) x = hn::Clamp(hn::Round(x), hn::Set(f32, -128), hn::Set(f32, 127));
      hn::StoreU(x, f32, scratch + q * size + at);
    });
  }
  block.find_visible();
  block.score();
  for (size_t q = 0; q < kCount; ++q) block.softmax(weights + q * room);
  if (scales) block.quantize_probabilities();
  block.mix();
  for (size_t q = 0; q < kCount; ++q) {
    each_vector(head.size, [&](size_t at, size_t n) HWY_ATTR {
      auto y = hn::LoadU(f32, mixed + q * size + at);
      if (scales) y = hn::Mul(y, load(f32, scales + at, n));
      store(y, f32, head.output + (first + q) * head.stride + at, n);
    });
  }
}

template <typename Key, typename Value>
void attend(const Head<Key, Value>& head, float* scratch) {
  const size_t size = round_up(head.size, kChunk);
  const auto in_blocks = [](const auto& each, float* space) HWY_ATTR {
    for (size_t first = 0; first < each.count; first += kQueries) attend_block(each, first, space);
  };
  if (size == head.size && head.count <= 2 * kQueries) return in_blocks(head, scratch);
  // A dense copy pads an odd head, and spares many queries the strides that alias in the cache.
  float *keys = scratch, *values = keys + head.slots * size;
  for (size_t slot = 0; slot < head.slots; ++slot) {
    const size_t from = slot * head.slot_stride, to = slot * size;
    std::fill_n(std::copy_n(head.keys + from, head.size, keys + to), size - head.size, 0.f);
    std::fill_n(std::copy_n(head.values + from, head.size, values + to), size - head.size, 0.f);
  }
  const Head<float, float> dense{head.queries, head.output, head.count,       head.stride,
                                 keys,         values,      head.slots,       size,
                                 head.size,    head.bias,   head.score_scale, head.value_scales};
  in_blocks(dense, values + head.slots * size);
}
