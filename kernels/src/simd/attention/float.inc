// Float attention of a few queries, which reads keys and values where they lie.
//
// float_tiles.inc gives the same bits, so the number of queries may choose between the two. In
// both, a score is kLanes partial sums, of every kLanes-th product, which are then added in order.
// The softmax's denominator and the weighted values are summed slot by slot.

HWY_INLINE void transpose(Vector (&rows)[kLanes]) {
  UNROLLED for (size_t i = 0; i < kLanes; i += 4) {
    const auto a = rows[i], b = rows[i + 1], c = rows[i + 2], d = rows[i + 3];
    interleave_pairs(hn::InterleaveLower(f32, a, b), hn::InterleaveLower(f32, c, d), rows[i],
                     rows[i + 1]);
    interleave_pairs(hn::InterleaveUpper(f32, a, b), hn::InterleaveUpper(f32, c, d), rows[i + 2],
                     rows[i + 3]);
  }
  UNROLLED for (size_t i = 4; i < kLanes; ++i) {
    const auto a = rows[i - 4], b = rows[i];
    rows[i - 4] = hn::ConcatLowerLower(f32, b, a);
    rows[i] = hn::ConcatUpperUpper(f32, b, a);
  }
}

HWY_INLINE Vector add_bias(Vector products, Vector bias, float cap) {
  const auto scores = hn::Add(soft_cap(f32, products, cap), bias);
  return hn::IfThenElse(is_shown(bias), scores, hn::Set(f32, -kInfinity));
}

// Turns rows of scores, filled up with -infinity, into a softmax's numerators. `inverses` receives
// 1 over each denominator, or 0 for a query that sees nothing.
template <size_t kCount>
HWY_INLINE void softmax(float* rows, size_t room, size_t slots, const Vector (&maxima)[kCount],
                        float (&inverses)[kCount]) {
  float most[kCount], sums[kCount] = {};
  UNROLLED for (size_t q = 0; q < kCount; ++q) most[q] = hn::ReduceMax(f32, maxima[q]);
  // The sums lag by one vector, so that they overlap with the next exponentials.
  for (size_t at = 0; at < slots + kLanes; at += kLanes) {
    if (at < slots) {
      UNROLLED for (size_t q = 0; q < kCount; ++q) {
        float* row = rows + q * room + at;
        hn::Store(exponential(f32, hn::Sub(hn::Load(f32, row), hn::Set(f32, most[q]))), f32, row);
      }
    }
    if (at == 0) continue;
    UNROLLED for (size_t i = 0; i < kLanes; ++i) {
      UNROLLED for (size_t q = 0; q < kCount; ++q) sums[q] += rows[q * room + at - kLanes + i];
    }
  }
  UNROLLED for (size_t q = 0; q < kCount; ++q) inverses[q] = sums[q] == 0 ? 0 : 1 / sums[q];
}

struct FloatScratch {
  FloatScratch(Arena arena, size_t slots)
      : visible(arena, slots),
        weights(arena.take<float>(kQueries * visible.room)),
        end(arena.end) {}

  VisibleSlots visible;
  float* weights;  // [queries][room]
  size_t end;
};

template <size_t kCount, typename Size>
HWY_INLINE void score_in_place(const Head<float, float>& head, const float* queries, Size size,
                               const FloatScratch& scratch, Vector (&maxima)[kCount]) {
  const VisibleSlots visible = scratch.visible;
  const size_t seen = visible.counts->of_any, stride = head.stride;
  Vector partial_sums[kCount][kLanes];
  UNROLLED for (size_t q = 0; q < kCount; ++q) {
    maxima[q] = hn::Set(f32, kLowest);
    UNROLLED for (auto& sum : partial_sums[q]) sum = hn::Zero(f32);
  }
  for (size_t at = 0; at < seen; at += kLanes) {
    for (size_t i = 0; i < std::min(kLanes, seen - at); ++i) {
      const float* key = head.keys + visible.slots[at + i] * head.slot_stride;
      prefetch(key, head.fetch_ahead, size);
      Vector sums[kCount];
      UNROLLED for (auto& sum : sums) sum = hn::Zero(f32);
      UNROLLED for (size_t c = 0, end = size; c < end; c += kLanes) {
        const auto part = hn::LoadU(f32, key + c);
        UNROLLED for (size_t q = 0; q < kCount; ++q) {
          sums[q] = hn::MulAdd(part, hn::LoadU(f32, queries + q * stride + c), sums[q]);
        }
      }
      UNROLLED for (size_t q = 0; q < kCount; ++q) partial_sums[q][i] = sums[q];
    }
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      Vector lanes[kLanes];
      UNROLLED for (size_t i = 0; i < kLanes; ++i) lanes[i] = partial_sums[q][i];
      transpose(lanes);
      auto scores = lanes[0];
      UNROLLED for (size_t i = 1; i < kLanes; ++i) scores = hn::Add(scores, lanes[i]);
      scores = add_bias(scores, hn::Load(f32, visible.bias + q * visible.room + at), head.cap);
      maxima[q] = hn::Max(maxima[q], scores);
      hn::Store(scores, f32, scratch.weights + q * visible.room + at);
    }
  }
}

// Writes the output from feature `at` on, kVectors at a time, and then what is left.
template <size_t kVectors, size_t kCount>
HWY_INLINE void mix_in_place(const Head<float, float>& head, const FloatScratch& scratch,
                             const float (&inverses)[kCount], float* output, size_t at = 0) {
  const VisibleSlots visible = scratch.visible;
  const size_t seen = visible.counts->of_any;
  for (; at + kVectors * kLanes <= head.size; at += kVectors * kLanes) {
    Vector sums[kCount][kVectors];
    UNROLLED for (auto& row : sums) { UNROLLED for (auto& sum : row) sum = hn::Zero(f32); }
    for (size_t i = 0; i < seen; ++i) {
      const float* values = head.values + visible.slots[i] * head.slot_stride + at;
      // Any sooner, and their stride would evict them.
      prefetch(values, head.fetch_ahead, std::max(kVectors, size_t{4}) * kLanes);
      UNROLLED for (size_t v = 0; v < kVectors; ++v) {
        const auto value = hn::LoadU(f32, values + v * kLanes);
        UNROLLED for (size_t q = 0; q < kCount; ++q) {
          const auto weight = hn::Set(f32, scratch.weights[q * visible.room + i]);
          sums[q][v] = hn::MulAdd(value, weight, sums[q][v]);
        }
      }
    }
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      UNROLLED for (size_t v = 0; v < kVectors; ++v) {
        hn::StoreU(hn::Mul(sums[q][v], hn::Set(f32, inverses[q])), f32,
                   output + q * head.stride + at + v * kLanes);
      }
    }
  }
  if constexpr (kVectors > 1) mix_in_place<kVectors / 2>(head, scratch, inverses, output, at);
}

template <size_t kCount>
HWY_NOINLINE void attend_block(const Head<float, float>& head, size_t first,
                               const FloatScratch& scratch) {
  scratch.visible.find<kCount>(head, first);
  const float* queries = head.queries + first * head.stride;
  Vector maxima[kCount];
  if (head.size == kUsualSize) {
    score_in_place(head, queries, Constant<kUsualSize>(), scratch, maxima);
  } else {
    score_in_place(head, queries, head.size, scratch, maxima);
  }
  float inverses[kCount];
  softmax(scratch.weights, scratch.visible.room, scratch.visible.counts->of_any, maxima, inverses);
  constexpr size_t kVectors = kCount == 1 ? 8 : kCount == 2 ? 4 : 2;
  mix_in_place<kVectors>(head, scratch, inverses, head.output + first * head.stride);
}

// The head's size is a multiple of kLanes.
void attend_in_place(const Head<float, float>& head, Arena arena) {
  const FloatScratch scratch(arena, head.slots);
  for (size_t first = 0; first < head.count; first += kQueries) {
    with_count<kQueries>(head.count - first, [&](auto count) HWY_ATTR {
      attend_block<decltype(count)::value>(head, first, scratch);
    });
  }
}
