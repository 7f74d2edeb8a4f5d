// What float and int8 attention share: scratch space, and the list of visible slots.

constexpr size_t kQueries = 4;     // in a block, which shares each read of a key or value
constexpr size_t kUsualSize = 64;  // of a head; the innermost loops are also compiled for just this
constexpr size_t kCacheLine = 64;
constexpr float kLowest = std::numeric_limits<float>::lowest();

using Integers = hn::RebindToSigned<Floats>;
using IntegerVector = hn::Vec<Integers>;
constexpr Integers i32;

template <size_t kValue>
using Constant = std::integral_constant<size_t, kValue>;

// Calls `visit` with the smaller of `count` and kMost, as a constant.
template <size_t kMost, typename Visit>
HWY_INLINE void with_count(size_t count, Visit visit) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, visit);
  }
  visit(Constant<kMost>());
}

// Hands out aligned arrays. If it starts from 0, `end` is the number of bytes that they need.
struct Arena {
  uintptr_t end = 0;

  template <typename T>
  T* take(size_t count) {
    const uintptr_t start = end;
    end += round_up(count * sizeof(T), kCacheLine);
    return reinterpret_cast<T*>(start);
  }
};

// The stride of rows with an element for each slot. It leaves room for whole vectors at the end.
constexpr size_t row_room(size_t slots) { return round_up(slots, 2 * kLanes) + 2 * kLanes; }

// The address may lie outside the array.
template <typename T>
HWY_INLINE void prefetch(const T* from, size_t ahead, size_t count) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(from) + ahead * sizeof(T);
  UNROLLED for (size_t line = 0; line < count * sizeof(T); line += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(start + line));
  }
}

// A vector of a head's features, with zeros past their end.
HWY_INLINE Vector load_features(const float* row, size_t at, size_t size) {
  if (HWY_LIKELY(at + kLanes <= size)) return hn::LoadU(f32, row + at);
  return at < size ? hn::LoadN(f32, row + at, size - at) : hn::Zero(f32);
}

HWY_INLINE hn::Mask<Floats> is_shown(Vector bias) { return hn::Gt(bias, hn::Set(f32, kMasked)); }

// Interleaves pairs of lanes, within each 128 bits. Returns the lower and the upper result.
template <typename V>
HWY_INLINE void interleave_pairs(V a, V b, V& lower, V& upper) {
  const hn::DFromV<V> d;
  const hn::Repartition<uint64_t, decltype(d)> pairs;
  lower = hn::BitCast(d, hn::InterleaveLower(pairs, hn::BitCast(pairs, a), hn::BitCast(pairs, b)));
  upper = hn::BitCast(d, hn::InterleaveUpper(pairs, hn::BitCast(pairs, a), hn::BitCast(pairs, b)));
}

// The slots that any query of a block sees. It lives in the scratch space, so that the next head
// can use it again if it has the same bias.
struct VisibleSlots {
  struct Counts {
    size_t of_any, of_query[kQueries];
  };

  VisibleSlots(Arena& arena, size_t all_slots)
      : room(row_room(all_slots)),
        counts(arena.take<Counts>(1)),
        slots(arena.take<int32_t>(room)),
        bias(arena.take<float>(kQueries * room)) {}

  size_t room;
  Counts* counts;
  int32_t* slots;  // filled up to a whole vector with slot 0
  float* bias;     // [queries][room], of the listed slots; -infinity where hidden or filled up

  template <size_t kCount, typename Key, typename Value>
  HWY_INLINE void find(const Head<Key, Value>& head, size_t first) const {
    if (head.repeats_bias && head.count <= kQueries) return;
    const float* given = head.bias + first * head.slots;
    const auto hidden = hn::Set(f32, -kInfinity);
    Counts found{};
    each_vector(head.slots, [&](size_t at, size_t n) HWY_ATTR {
      Vector rows[kCount], most = hidden;
      UNROLLED for (size_t q = 0; q < kCount; ++q) {
        const auto row = load(f32, given + q * head.slots + at, n, -kInfinity);
        found.of_query[q] += hn::CountTrue(f32, is_shown(row));
        rows[q] = hn::IfThenElse(is_shown(row), row, hidden);
        most = hn::Max(most, rows[q]);
      }
      const auto shown = is_shown(most);
      if (hn::AllFalse(f32, shown)) return;
      UNROLLED for (size_t q = 0; q < kCount; ++q) {
        hn::StoreU(hn::Compress(rows[q], shown), f32, bias + q * room + found.of_any);
      }
      found.of_any += hn::CompressStore(hn::Iota(i32, at), hn::RebindMask(i32, shown), i32,
                                        slots + found.of_any);
    });
    hn::StoreU(hn::Zero(i32), i32, slots + found.of_any);
    for (size_t q = 0; q < kCount; ++q) hn::StoreU(hidden, f32, bias + q * room + found.of_any);
    *counts = found;
  }
};
