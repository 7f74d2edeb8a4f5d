// Attention to keys and values of bytes. Every sum is of integers, so its order does not matter.
// Bytes are widened to 16 bits, where products are added in pairs without saturation.

using Words = hn::Repartition<int16_t, Floats>;
constexpr Words i16;
constexpr size_t kWords = 2 * kLanes;

// With more visible slots than this, most probabilities are quantized to zero, and only the values
// of the others are prefetched.
constexpr size_t kMostPrefetched = 256;

struct Int8Scratch {
  Int8Scratch(Arena arena, size_t slots, size_t head_size)
      : visible(arena, slots),
        size(round_up(head_size, kWords)),
        queries(arena.take<int16_t>(kQueries * size)),
        scores(arena.take<float>(kQueries * visible.room)),
        totals(arena.take<int32_t>(kQueries * visible.room)),
        probabilities(arena.take<int32_t>(kQueries * visible.room)),
        kept_slots(arena.take<int32_t>(visible.room)),
        kept_probabilities(arena.take<int16_t>(kQueries * visible.room)),
        keys(arena.take<uint8_t>(slots * size)),
        values(arena.take<int8_t>(slots * size)),
        end(arena.end) {}

  VisibleSlots visible;
  size_t size;       // a head is filled up to this with zeros
  int16_t* queries;  // [queries][size]
  float* scores;     // [queries][room], like the totals and the probabilities
  int32_t *totals, *probabilities;
  int32_t* kept_slots;  // those that have a probability above zero
  int16_t* kept_probabilities;
  uint8_t* keys;  // [slots][size]; these two copies are made only if a head must be filled up
  int8_t* values;
  size_t end;
};

template <typename Byte>
HWY_INLINE hn::Vec<Words> widen(const Byte* from) {
  return hn::PromoteTo(i16, hn::LoadU(hn::Rebind<Byte, Words>(), from));
}

// For magnitudes below 2^22. Adding the constant leaves the nearest integer in the low bits.
HWY_INLINE IntegerVector nearest_small_integers(Vector x) {
  const auto rounder = hn::Set(f32, 0x1.8p23f);
  return hn::Sub(hn::BitCast(i32, hn::Add(x, rounder)), hn::BitCast(i32, rounder));
}

// Rounds to integers in [-128, 127], and fills up to whole vectors with zeros.
HWY_INLINE void quantize_query(const float* query, size_t size, int16_t* quantized) {
  const auto rounded = [&](size_t at) HWY_ATTR {
    const auto x = hn::Clamp(load_features(query, at, size), hn::Set(f32, -128), hn::Set(f32, 127));
    return nearest_small_integers(x);
  };
  for (size_t at = 0; at < size; at += kWords)
    hn::Store(hn::OrderedDemote2To(i16, rounded(at), rounded(at + kLanes)), i16, quantized + at);
}

// Lane i of the result is the sum of the lanes of rows[i].
HWY_INLINE IntegerVector sum_each(const IntegerVector (&rows)[kLanes]) {
  const auto fold = [](IntegerVector a, IntegerVector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(i32, a, b), hn::InterleaveUpper(i32, a, b));
  };
  const auto fold_four = [&](const IntegerVector* four) HWY_ATTR {
    IntegerVector lower, upper;
    interleave_pairs(fold(four[0], four[1]), fold(four[2], four[3]), lower, upper);
    return hn::Add(lower, upper);
  };
  const auto first = fold_four(rows);
  if (kLanes == 4) return first;
  const auto last = fold_four(rows + kLanes - 4);
  return hn::Add(hn::ConcatUpperLower(i32, last, first), hn::ConcatLowerUpper(i32, last, first));
}

template <size_t kCount, typename Size>
HWY_INLINE void score_bytes(const Head<uint8_t, int8_t>& head, Size size,
                            const Int8Scratch& scratch, Vector (&maxima)[kCount]) {
  const VisibleSlots visible = scratch.visible;
  const size_t seen = visible.counts->of_any;
  const bool is_short = seen <= kMostPrefetched;
  const size_t ahead = is_short ? head.fetch_ahead : 32 * size;
  const auto scale = hn::Set(f32, head.score_scale);
  // The keys' zero point adds the same to all of a query's scores, which only a cap notices.
  int32_t excess[kCount] = {};
  for (size_t q = 0; head.cap && q < kCount; ++q)
    excess[q] =
        128 * std::accumulate(scratch.queries + q * size, scratch.queries + (q + 1) * size, 0);
  UNROLLED for (auto& most : maxima) most = hn::Set(f32, kLowest);
  for (size_t at = 0; at < seen; at += kLanes) {
    IntegerVector partial_sums[kCount][kLanes];
    UNROLLED for (size_t i = 0; i < kLanes; ++i) {
      const size_t start = visible.slots[at + i] * size;
      prefetch(head.keys + start, ahead, size);
      if (is_short) prefetch(head.values + start, ahead, size);
      IntegerVector sums[kCount];
      UNROLLED for (auto& sum : sums) sum = hn::Zero(i32);
      _Pragma("GCC unroll 4") for (size_t c = 0, end = size; c < end; c += kWords) {
        const auto key = widen(head.keys + start + c);
        UNROLLED for (size_t q = 0; q < kCount; ++q) {
          const auto query = hn::Load(i16, scratch.queries + q * size + c);
          sums[q] = hn::Add(sums[q], hn::WidenMulPairwiseAdd(i32, key, query));
        }
      }
      UNROLLED for (size_t q = 0; q < kCount; ++q) partial_sums[q][i] = sums[q];
    }
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      const auto sums = hn::Sub(sum_each(partial_sums[q]), hn::Set(i32, excess[q]));
      const auto products = soft_cap(f32, hn::Mul(hn::ConvertTo(f32, sums), scale), head.cap);
      const auto scores = hn::Add(products, hn::Load(f32, visible.bias + q * visible.room + at));
      maxima[q] = hn::Max(maxima[q], scores);
      hn::Store(scores, f32, scratch.scores + q * visible.room + at);
    }
  }
}

// Lane i of the result is the sum of lanes 0 to i.
HWY_INLINE IntegerVector running_totals(IntegerVector x) {
  x = hn::Add(x, hn::ShiftLeftLanes<1>(i32, x));
  x = hn::Add(x, hn::ShiftLeftLanes<2>(i32, x));
  if (kLanes == 4) return x;
  return hn::Add(x, hn::ConcatLowerLower(i32, hn::Broadcast<3>(x), hn::Zero(i32)));
}

// One query's softmax in 255ths, by rounding its running total, as the operator's body does. The
// exponentials are summed in fixed point, as finely as the `shown` slots of this query allow.
HWY_INLINE void quantize_probabilities(const float* scores, Vector most, size_t slots, size_t shown,
                                       int32_t* totals, int32_t* probabilities) {
  const auto one = hn::Set(f32, 2e9f / std::max(int32_t(shown), 1));
  auto total = hn::Zero(i32);
  for (size_t at = 0; at < slots; at += kLanes) {
    const auto weight = exponential(f32, hn::Sub(hn::Load(f32, scores + at), most));
    const auto fixed = hn::ConvertInRangeTo(i32, hn::MulAdd(weight, one, hn::Set(f32, 0.5f)));
    const auto running = running_totals(fixed);
    hn::Store(fixed, i32, probabilities + at);
    hn::Store(hn::Add(total, running), i32, totals + at);
    total = hn::Add(total, hn::BroadcastLane<kLanes - 1>(running));
  }
  const auto factor = hn::Set(f32, 255.f / std::max(hn::GetLane(total), 1));
  const auto quantized = [&](IntegerVector x) HWY_ATTR {
    return nearest_small_integers(hn::Mul(hn::ConvertTo(f32, x), factor));
  };
  for (size_t at = 0; at < slots; at += kLanes) {
    const auto after = hn::Load(i32, totals + at);
    const auto before = hn::Sub(after, hn::Load(i32, probabilities + at));
    hn::Store(hn::Sub(quantized(after), quantized(before)), i32, probabilities + at);
  }
}

// Lists the slots for which any query has a probability above zero, and returns their number. One
// more follows them, with probabilities of zero, so that they can be read in pairs.
template <size_t kCount>
HWY_INLINE size_t keep_probable(const Int8Scratch& scratch) {
  const hn::Rebind<int16_t, Integers> narrow;
  const size_t room = scratch.visible.room, seen = scratch.visible.counts->of_any;
  size_t kept = 0;
  for (size_t at = 0; at < seen; at += kLanes) {
    IntegerVector rows[kCount], any = hn::Zero(i32);
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      rows[q] = hn::Load(i32, scratch.probabilities + q * room + at);
      any = hn::Or(any, rows[q]);
    }
    const auto is_kept = hn::Gt(any, hn::Zero(i32));
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      hn::StoreU(hn::DemoteTo(narrow, hn::Compress(rows[q], is_kept)), narrow,
                 scratch.kept_probabilities + q * room + kept);
    }
    const auto slots = hn::Load(i32, scratch.visible.slots + at);
    hn::StoreU(hn::Compress(slots, is_kept), i32, scratch.kept_slots + kept);
    kept += hn::CountTrue(i32, is_kept);
  }
  scratch.kept_slots[kept] = 0;
  UNROLLED for (size_t q = 0; q < kCount; ++q) scratch.kept_probabilities[q * room + kept] = 0;
  return kept;
}

// Writes kWords features of the output from `at`, out of the sums of interleaved values.
HWY_INLINE void dequantize(const Head<uint8_t, int8_t>& head, IntegerVector lower,
                           IntegerVector upper, size_t at, float* output) {
  // Interleaving works within 128 bits, so wider vectors hold their features out of order.
  const auto first = kLanes == 4 ? lower : hn::ConcatLowerLower(i32, upper, lower);
  const auto second = kLanes == 4 ? upper : hn::ConcatUpperUpper(i32, upper, lower);
  const auto write = [&](IntegerVector sums, size_t start, size_t n) HWY_ATTR {
    const auto scales = load(f32, head.value_scales + start, n);
    store(hn::Mul(hn::ConvertTo(f32, sums), scales), f32, output + start, n);
  };
  if (HWY_LIKELY(at + kWords <= head.size)) {
    write(first, at, kLanes);
    write(second, at + kLanes, kLanes);
  } else {
    write(first, at, std::min(kLanes, head.size - at));
    if (at + kLanes < head.size) write(second, at + kLanes, head.size - at - kLanes);
  }
}

// Writes the output from feature `at` on, kVectors of words at a time, and then what is left.
template <size_t kVectors, size_t kCount, typename Size>
HWY_INLINE void mix_bytes(const Head<uint8_t, int8_t>& head, Size size, const Int8Scratch& scratch,
                          size_t kept, float* output, size_t at = 0) {
  for (; at + kVectors * kWords <= size; at += kVectors * kWords) {
    IntegerVector lower[kCount][kVectors], upper[kCount][kVectors];
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      UNROLLED for (size_t v = 0; v < kVectors; ++v) lower[q][v] = upper[q][v] = hn::Zero(i32);
    }
    for (size_t i = 0; i < kept; i += 2) {
      const int8_t* one = head.values + scratch.kept_slots[i] * size + at;
      const int8_t* other = head.values + scratch.kept_slots[i + 1] * size + at;
      UNROLLED for (size_t v = 0; v < kVectors; ++v) {
        const auto a = widen(one + v * kWords), b = widen(other + v * kWords);
        const auto low = hn::InterleaveLower(i16, a, b), high = hn::InterleaveUpper(i16, a, b);
        UNROLLED for (size_t q = 0; q < kCount; ++q) {
          int32_t pair;
          std::memcpy(&pair, scratch.kept_probabilities + q * scratch.visible.room + i,
                      sizeof pair);
          const auto factors = hn::BitCast(i16, hn::Set(i32, pair));
          lower[q][v] = hn::Add(lower[q][v], hn::WidenMulPairwiseAdd(i32, low, factors));
          upper[q][v] = hn::Add(upper[q][v], hn::WidenMulPairwiseAdd(i32, high, factors));
        }
      }
    }
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      UNROLLED for (size_t v = 0; v < kVectors; ++v) {
        dequantize(head, lower[q][v], upper[q][v], at + v * kWords, output + q * head.stride);
      }
    }
  }
  if constexpr (kVectors > 1 && std::is_same_v<Size, size_t>)
    mix_bytes<1, kCount>(head, size, scratch, kept, output, at);
}

// `size` is that of the head when filled up, and the stride of its slots. The head and the scratch
// space are copies, which stores cannot alias.
template <size_t kCount, typename Size>
HWY_NOINLINE void attend_block(const Head<uint8_t, int8_t>& given, size_t first, Size size,
                               const Int8Scratch& space) {
  auto head = given;
  if constexpr (!std::is_same_v<Size, size_t>) head.size = size;  // so that it is a constant
  const auto scratch = space;
  const VisibleSlots& visible = scratch.visible;
  for (size_t q = 0; q < kCount; ++q)
    quantize_query(head.queries + (first + q) * head.stride, head.size, scratch.queries + q * size);
  visible.find<kCount>(head, first);
  Vector maxima[kCount];
  score_bytes(head, size, scratch, maxima);
  const size_t seen = visible.counts->of_any;
  for (size_t q = 0; q < kCount; ++q) {
    const size_t row = q * visible.room;
    quantize_probabilities(scratch.scores + row, hn::MaxOfLanes(f32, maxima[q]), seen,
                           visible.counts->of_query[q], scratch.totals + row,
                           scratch.probabilities + row);
  }
  const size_t kept = keep_probable<kCount>(scratch);
  for (size_t i = 0; seen > kMostPrefetched && i < kept; ++i)
    prefetch(head.values, scratch.kept_slots[i] * size, size);
  constexpr size_t kVectors = kCount == 1 ? 4 : kCount == 2 ? 2 : 1;
  mix_bytes<kVectors, kCount>(head, size, scratch, kept, head.output + first * head.stride);
}

template <typename Byte>
const Byte* fill_up(const Byte* from, size_t slots, size_t size, size_t filled, Byte* to) {
  for (size_t slot = 0; slot < slots; ++slot)
    std::fill_n(std::copy_n(from + slot * size, size, to + slot * filled), filled - size, 0);
  return to;
}

void attend_int8(Head<uint8_t, int8_t> head, Arena arena) {
  const Int8Scratch scratch(arena, head.slots, head.size);
  if (scratch.size != head.size) {
    head.keys = fill_up(head.keys, head.slots, head.size, scratch.size, scratch.keys);
    head.values = fill_up(head.values, head.slots, head.size, scratch.size, scratch.values);
  }
  for (size_t first = 0; first < head.count; first += kQueries) {
    with_count<kQueries>(head.count - first, [&](auto count) HWY_ATTR {
      constexpr size_t kCount = decltype(count)::value;
      if (head.size == kUsualSize) {
        attend_block<kCount>(head, first, Constant<kUsualSize>(), scratch);
      } else {
        attend_block<kCount>(head, first, scratch.size, scratch);
      }
    });
  }
}
