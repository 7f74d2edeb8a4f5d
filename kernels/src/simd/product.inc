// Rows of unsigned bytes times panels of signed bytes, in tiles that fill the registers.

using Sums = hn::CappedTag<int32_t, kPanelColumns>;
constexpr Sums i32;
constexpr hn::Repartition<uint8_t, Sums> u8;
constexpr hn::Repartition<int8_t, Sums> i8;
constexpr hn::Repartition<int16_t, Sums> i16;
constexpr size_t kColumnLanes = hn::MaxLanes(i32), kLine = kPanelColumns * kQuad;
constexpr size_t kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr size_t kTileRows = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 ? 5
                             : HWY_ARCH_X86                                   ? 6
                                                                              : 4;
constexpr size_t kTileColumns = kTileVectors * kColumnLanes;

// Adds each column's four products. GCC spills the tile's sums if this is left to intrinsics.
HWY_INLINE hn::Vec<Sums> add_products(hn::Vec<Sums> sums, hn::Vec<decltype(u8)> x, hn::Vec<decltype(i8)> w) {
#if HWY_ARCH_X86
  auto raw = sums.raw;
#if HWY_TARGET == HWY_AVX3_DL
  asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(x.raw), "v"(w.raw));
#else
  // Exact, because export keeps neighbouring weights small enough, and `sum_panel` checks that.
  const auto pairs = hn::SatWidenMulPairwiseAdd(i16, x, w);
  asm("vpaddd %1, %0, %0" : "+v"(raw) : "v"(hn::WidenMulPairwiseAdd(i32, pairs, hn::Set(i16, 1)).raw));
#endif
  return {raw};
#else
  return hn::SumOfMulQuadAccumulate(i32, x, w, sums);
#endif
}

bool sum_panel(const int8_t* panel, size_t depth, int32_t* sums) {
  auto lowest = hn::Zero(i16), highest = lowest;
  for (size_t column = 0; column < kPanelColumns; column += kColumnLanes) {
    auto sum = hn::Zero(i32);
    for (size_t k = 0; k < depth; k += kQuad) {
      const auto w = hn::LoadU(i8, panel + k * kPanelColumns + column * kQuad);
      const auto pairs = hn::SatWidenMulPairwiseAdd(i16, hn::Set(u8, 1), w);
      lowest = hn::Min(lowest, pairs), highest = hn::Max(highest, pairs);
      sum = hn::Add(sum, hn::WidenMulPairwiseAdd(i32, pairs, hn::Set(i16, 1)));
    }
    hn::StoreU(sum, i32, sums + column);
  }
  return hn::ReduceMin(i16, lowest) >= -128 && hn::ReduceMax(i16, highest) <= 128;
}

// The weights that are needed next, fetched a little with each step of a tile.
struct Lookahead {
  uintptr_t address;
  size_t stride;
};

// Scales one row of a tile's sums, and writes it.
HWY_INLINE void finish(const Product& p, const int32_t* sums, size_t row, size_t column,
                       size_t first) {
  const hn::RebindToFloat<Sums> d;
  const size_t at = p.places[row] * p.stride + column - first;
  const auto step = hn::Set(d, p.steps[row]);
  const auto write = [&](size_t i, size_t n) HWY_ATTR {
    const auto scale = hn::Mul(step, hn::LoadU(d, p.scales + column + i));
    auto y = hn::MulAdd(hn::ConvertTo(d, hn::Load(i32, sums + i)), scale,
                        hn::LoadU(d, p.bias + column + i));
    if (p.residual) y = hn::Add(y, load(d, p.residual + at + i, n));
    store(y, d, p.output + at + i, n);
  };
  if (column + kTileColumns <= p.columns) return each_vector<kColumnLanes>(kTileColumns, write);
  each_vector<kColumnLanes>(p.columns - column, write);
}

template <size_t kRows>
HWY_NOINLINE void tile(const Product& given, size_t row, size_t column, size_t first,
                       Lookahead& ahead) {
  const size_t depth = given.depth;
  const int8_t* w = given.panels + column * depth;
  const uint8_t *x = given.rows + row * depth, *end = x + depth;
  uintptr_t next = ahead.address;
  const size_t stride = ahead.stride;
  hn::Vec<Sums> sums[kRows][kTileVectors];
  UNROLLED for (size_t r = 0; r < kRows; ++r) {
    UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
      sums[r][v] = hn::LoadU(i32, given.offsets + column + v * kColumnLanes);
    }
  }
  for (; x < end; x += kQuad, w += kLine, next += stride) {
    hn::Vec<decltype(i8)> weights[kTileVectors];
    UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
      const size_t at = v * kColumnLanes, panel = at / kPanelColumns * kPanelColumns * depth;
      weights[v] = hn::LoadU(i8, w + panel + at % kPanelColumns * kQuad);
      if (at % kPanelColumns == 0) __builtin_prefetch(reinterpret_cast<char*>(next + panel), 0, 2);
    }
    UNROLLED for (size_t r = 0; r < kRows; ++r) {
      int32_t quad;
      std::memcpy(&quad, x + r * depth, sizeof quad);
      const auto levels = hn::BitCast(u8, hn::Set(i32, quad));
      UNROLLED for (size_t v = 0; v < kTileVectors; ++v)
          sums[r][v] = add_products(sums[r][v], levels, weights[v]);
    }
  }
  ahead.address = next;
  alignas(64) int32_t totals[kRows][kTileColumns];
  UNROLLED for (size_t r = 0; r < kRows; ++r) {
    UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
      hn::Store(sums[r][v], i32, totals[r] + v * kColumnLanes);
    }
  }
  const Product p = given;  // a copy, which stores cannot alias
  for (size_t r = 0; r < kRows; ++r) finish(p, totals[r], row + r, column, first);
}

template <size_t kRows = kTileRows, typename... Arguments>
HWY_INLINE void tile_of(size_t rows, Arguments&... arguments) {
  if (rows == kRows) return tile<kRows>(arguments...);
  if constexpr (kRows > 1) tile_of<kRows - 1>(rows, arguments...);
}

void multiply(const Product& p, size_t first, size_t last) {
  const size_t tiles = (p.count + kTileRows - 1) / kTileRows;
  for (size_t column = first; column < last; column += kTileColumns) {
    // Between them, the tiles of these columns fetch the next columns' weights.
    const auto here = reinterpret_cast<uintptr_t>(p.panels + column * p.depth);
    Lookahead ahead{here + kTileColumns * p.depth, (kLine + tiles - 1) / tiles};
    for (size_t left = tiles, row = 0; left; --left) {
      const size_t rows = (p.count - row + left - 1) / left;
      tile_of(rows, p, row, column, first, ahead);
      row += rows;
    }
  }
}
