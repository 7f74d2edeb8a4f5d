// Float attention of many queries, as two matrix products in register tiles. Keys and values are
// packed once for a head. float.inc says in which order the sums are taken.

constexpr size_t kTileRows = 6, kTileColumns = 2 * kLanes;

struct TileScratch {
  TileScratch(Arena arena, size_t slots, size_t head_size)
      : room(row_room(slots)),
        size(round_up(head_size, kTileColumns)),
        queries(arena.take<float>(kTileRows * size)),
        weights(arena.take<float>(kTileRows * room)),
        keys(arena.take<float>(room * size)),
        values(arena.take<float>(room * size)),
        end(arena.end) {}

  size_t room, size;  // a head is filled up to `size` with zeros
  float* queries;     // [kTileRows][size]
  float* weights;     // [kTileRows][room]
  float* keys;        // [slots / kTileColumns][kLanes][size / kLanes][kTileColumns]
  float* values;      // [size / kTileColumns][room][kTileColumns]
  size_t end;
};

// Packs the kLanes slots from `first`. The last slot stands in for any that do not exist.
HWY_NOINLINE void pack_slots(const Head<float, float>& head, size_t first, TileScratch scratch) {
  const size_t size = head.size, column = first % kTileColumns;
  size_t starts[kLanes];
  UNROLLED for (size_t i = 0; i < kLanes; ++i) {
    starts[i] = std::min(first + i, head.slots - 1) * head.slot_stride;
  }
  float* panel = scratch.keys + (first - column) * scratch.size + column;
  const float *keys = head.keys, *values = head.values;
  for (size_t at = 0; at < scratch.size; at += kLanes) {
    Vector rows[kLanes];
    UNROLLED for (size_t i = 0; i < kLanes; ++i) rows[i] =
        load_features(keys + starts[i], at, size);
    transpose(rows);
    UNROLLED for (size_t i = 0; i < kLanes; ++i) {
      hn::Store(rows[i], f32, panel + (i * scratch.size + at) / kLanes * kTileColumns);
    }
  }
  for (size_t i = 0; i < kLanes; ++i) {
    prefetch(keys + starts[i], head.fetch_ahead, size);
    prefetch(values + starts[i], head.fetch_ahead, size);
    for (size_t at = 0; at < scratch.size; at += kTileColumns) {
      float* to = scratch.values + at * scratch.room + (first + i) * kTileColumns;
      hn::Store(load_features(values + starts[i], at, size), f32, to);
      hn::Store(load_features(values + starts[i], at + kLanes, size), f32, to + kLanes);
    }
  }
}

// The number of slots up to the last that any of `count` queries sees.
HWY_INLINE size_t visible_extent(const float* bias, size_t count, size_t slots) {
  size_t extent = slots;
  for (; extent >= kLanes; extent -= kLanes) {
    auto shown = hn::MaskFalse(f32);
    for (size_t q = 0; q < count; ++q)
      shown = hn::Or(shown, is_shown(hn::LoadU(f32, bias + q * slots + extent - kLanes)));
    if (!hn::AllFalse(f32, shown)) return extent - kLanes + hn::FindKnownLastTrue(f32, shown) + 1;
  }
  for (; extent; --extent) {
    for (size_t q = 0; q < count; ++q)
      if (bias[q * slots + extent - 1] > kMasked) return extent;
  }
  return 0;
}

template <size_t kCount>
struct Tile {
  Vector left[kCount], right[kCount];

  HWY_INLINE Tile() {
    UNROLLED for (size_t q = 0; q < kCount; ++q) left[q] = right[q] = hn::Zero(f32);
  }

  // Adds the outer product of a column, whose elements are `stride` apart, and a packed row.
  HWY_INLINE void add_product(const float* column, size_t stride, const float* row) {
    const auto a = hn::Load(f32, row), b = hn::Load(f32, row + kLanes);
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      const auto factor = hn::Set(f32, column[q * stride]);
      left[q] = hn::MulAdd(a, factor, left[q]);
      right[q] = hn::MulAdd(b, factor, right[q]);
    }
  }
};

// The products of the queries with one panel of keys.
template <size_t kCount, typename Size>
HWY_NOINLINE void score_tile(const float* queries, const float* panel, Size size, float* scores,
                             size_t room) {
  _Pragma("GCC unroll 1") for (size_t lane = 0; lane < kLanes; ++lane) {
    Tile<kCount> tile;
    UNROLLED for (size_t at = 0, end = size; at < end; at += kLanes) {
      tile.add_product(queries + lane + at, size, panel + at / kLanes * kTileColumns);
    }
    panel += size / kLanes * kTileColumns;
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      float* to = scores + q * room;
      if (lane) {
        tile.left[q] = hn::Add(tile.left[q], hn::Load(f32, to));
        tile.right[q] = hn::Add(tile.right[q], hn::Load(f32, to + kLanes));
      }
      hn::Store(tile.left[q], f32, to);
      hn::Store(tile.right[q], f32, to + kLanes);
    }
  }
}

// The products of the weights with one panel of values, of which `columns` are stored.
template <size_t kCount>
HWY_NOINLINE void mix_tile(const float* weights, size_t room, const float* panel, size_t slots,
                           const float* inverses, float* output, size_t stride, size_t columns) {
  Tile<kCount> tile;
  _Pragma("GCC unroll 2") for (size_t slot = 0; slot < slots; ++slot) {
    tile.add_product(weights + slot, room, panel + slot * kTileColumns);
  }
  HWY_ALIGN float ragged[kCount * kTileColumns];
  const bool is_whole = columns >= kTileColumns;
  UNROLLED for (size_t q = 0; q < kCount; ++q) {
    float* to = is_whole ? output + q * stride : ragged + q * kTileColumns;
    hn::StoreU(hn::Mul(tile.left[q], hn::Set(f32, inverses[q])), f32, to);
    hn::StoreU(hn::Mul(tile.right[q], hn::Set(f32, inverses[q])), f32, to + kLanes);
  }
  for (size_t q = 0; !is_whole && q < kCount; ++q)
    std::copy_n(ragged + q * kTileColumns, columns, output + q * stride);
}

// Attends from kCount queries to the first `slots` slots, which are packed.
template <size_t kCount>
HWY_NOINLINE void attend_tile(const Head<float, float>& head, size_t first, size_t slots,
                              const TileScratch scratch) {
  const size_t room = scratch.room, size = scratch.size;
  const float* bias = head.bias + first * head.slots;
  float* output = head.output + first * head.stride;
  for (size_t q = 0; q < kCount; ++q) {
    const float* query = head.queries + (first + q) * head.stride;
    prefetch(output, q * head.stride, size);
    for (size_t at = 0; at < size; at += kLanes)
      hn::Store(load_features(query, at, head.size), f32, scratch.queries + q * size + at);
  }
  for (size_t at = 0; at < slots; at += kTileColumns) {
    UNROLLED for (size_t q = 0; q < kCount; ++q) prefetch(bias, q * head.slots + at, 1);
    const float* panel = scratch.keys + at * size;
    if (size == kUsualSize) {
      score_tile<kCount>(scratch.queries, panel, Constant<kUsualSize>(), scratch.weights + at,
                         room);
    } else {
      score_tile<kCount>(scratch.queries, panel, size, scratch.weights + at, room);
    }
  }
  Vector maxima[kCount];
  UNROLLED for (auto& most : maxima) most = hn::Set(f32, kLowest);
  const size_t stride = head.slots;
  const float cap = head.cap;
  each_vector(std::min(round_up(slots, kLanes), stride), [&](size_t at, size_t n) HWY_ATTR {
    UNROLLED for (size_t q = 0; q < kCount; ++q) {
      float* row = scratch.weights + q * room + at;
      const auto scores =
          add_bias(hn::Load(f32, row), load(f32, bias + q * stride + at, n, -kInfinity), cap);
      maxima[q] = hn::Max(maxima[q], scores);
      hn::Store(scores, f32, row);
    }
  });
  float inverses[kCount];
  softmax(scratch.weights, room, slots, maxima, inverses);
  for (size_t at = 0; at < size; at += kTileColumns) {
    mix_tile<kCount>(scratch.weights, room, scratch.values + at * room, slots, inverses,
                     output + at, head.stride, head.size - at);
  }
}

void attend_in_tiles(const Head<float, float>& head, Arena arena) {
  const TileScratch scratch(arena, head.slots, head.size);
  size_t packed = 0;
  for (size_t first = 0; first < head.count; first += kTileRows) {
    const size_t rows = std::min(kTileRows, head.count - first);
    // The first tile's queries arrive while keys are packed, and later ones a tile ahead.
    const size_t ahead = std::min(first + 2 * kTileRows, head.count);
    for (size_t q = first ? first + kTileRows : 0; q < ahead; ++q)
      prefetch(head.queries, q * head.stride, head.size);
    const size_t slots = visible_extent(head.bias + first * head.slots, rows, head.slots);
    for (; packed < round_up(slots, kTileColumns); packed += kLanes)
      pack_slots(head, packed, scratch);
    with_count<kTileRows>(rows, [&](auto count) HWY_ATTR {
      attend_tile<decltype(count)::value>(head, first, slots, scratch);
    });
  }
}
