// Rows of unsigned bytes times panels of signed bytes, in tiles that fill the registers.

using Sums = hn::CappedTag<int32_t, kPanelColumns>;
constexpr Sums i32;
constexpr hn::Repartition<uint8_t, Sums> u8;
constexpr hn::Repartition<int8_t, Sums> i8;
constexpr hn::Repartition<int16_t, Sums> i16;
constexpr size_t kColumnLanes = hn::MaxLanes(i32), kLine = kPanelColumns * kQuad;
// Without VNNI, x86 adds each two products in 16 bits, and needs a second multiplication to widen.
constexpr bool kAddsPairs = HWY_ARCH_X86 && !kHasDotProduct;
// Arm's dot product cannot mix signs, so 128 is added to each weight. That makes all of a row's
// sums too large by the same excess, which is summed beside them and subtracted at the end.
constexpr bool kHasExcess = HWY_ARCH_ARM && kHasDotProduct;
constexpr size_t kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
constexpr size_t kTileRows = kAddsPairs ? 5 : HWY_ARCH_X86 ? 6 : 4, kSevenBitRows = 3;
constexpr size_t kTileColumns = kTileVectors * kColumnLanes;
using Total = hn::Vec<Sums>;
using Bytes = hn::Vec<decltype(u8)>;
using Weights = hn::Vec<decltype(i8)>;

// In assembly, since GCC otherwise spills the tile's sums.
HWY_INLINE Total add_pairs(Total sums, hn::Vec<decltype(i16)> pairs, hn::Vec<decltype(i16)> signs) {
  auto raw = sums.raw;
#if HWY_ARCH_X86
  asm("vpaddd %1, %0, %0" : "+v"(raw) : "v"(hn::WidenMulPairwiseAdd(i32, pairs, signs).raw));
  return {raw};
#else
  return hn::Add(Total(raw), hn::WidenMulPairwiseAdd(i32, pairs, signs));
#endif
}

HWY_INLINE auto add_in_16_bits(hn::Vec<decltype(i16)> sums, hn::Vec<decltype(i16)> pairs) {
  auto raw = sums.raw;
#if HWY_ARCH_X86
  asm volatile("vpaddw %1, %0, %0" : "+v"(raw) : "v"(pairs.raw));
  return decltype(sums){raw};
#else
  return hn::Add(decltype(sums)(raw), pairs);
#endif
}

// Exact, because export keeps neighbouring weights small enough, and `sum_panel` checks that.
HWY_INLINE auto pairs_of(Bytes x, Weights w) { return hn::SatWidenMulPairwiseAdd(i16, x, w); }

// In assembly, since the compiler's target has no dot product. Nothing else in the library then
// needs more than that target.
HWY_INLINE Total add_dot_products(Total sums, [[maybe_unused]] Bytes x,
                                  [[maybe_unused]] Weights w) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(w.raw));
#elif HWY_ARCH_ARM_A64
  const auto unsigned_weights = hn::Xor(hn::BitCast(u8, w), hn::Set(u8, 0x80));
  asm(
#ifndef __ARM_FEATURE_DOTPROD
      // This holds for the rest of the file, so it must include whatever else the target may have.
      ".arch armv8.4-a+sve\n"
#endif
      "udot %0.4s, %1.16b, %2.16b"
      : "+w"(sums.raw)
      : "w"(x.raw), "w"(unsigned_weights.raw));
#endif
  return sums;
}

// Adds each column's four products, and any excess.
HWY_INLINE Total add_products(Total sums, Bytes x, Weights w) {
  if constexpr (kHasDotProduct) return add_dot_products(sums, x, w);
#if HWY_ARCH_X86
  return add_pairs(sums, pairs_of(x, w), hn::Set(i16, 1));
#else
  return hn::SumOfMulQuadAccumulate(i32, x, w, sums);
#endif
}

// The excess is the sum that weights of zero get.
HWY_INLINE Total add_excess(Total excess, Bytes x) {
  return kHasExcess ? add_products(excess, x, hn::Zero(i8)) : excess;
}

// In unsigned lanes, since a long row's sums may have wrapped around with their excess.
HWY_INLINE Total without_excess(Total sums, Total excess) {
  if constexpr (!kHasExcess) return sums;
  const hn::RebindToUnsigned<Sums> u32;
  return hn::BitCast(i32, hn::Sub(hn::BitCast(u32, sums), hn::BitCast(u32, excess)));
}

HWY_INLINE Bytes spread(const void* quad) {
  int32_t quantized;
  std::memcpy(&quantized, quad, sizeof quantized);
  return hn::BitCast(u8, hn::Set(i32, quantized));
}

// Where a tile's vector of weights lies, from its first.
HWY_INLINE size_t place_of(size_t vector, size_t depth) {
  const size_t column = vector * kColumnLanes;
  return column / kPanelColumns * kPanelColumns * depth + column % kPanelColumns * kQuad;
}

// Fetches one line of each of a tile's panels. The address may lie past the weights.
HWY_INLINE void fetch(uintptr_t address, size_t depth) {
  UNROLLED for (size_t column = 0; column < kTileColumns; column += kPanelColumns) {
    __builtin_prefetch(reinterpret_cast<const char*>(address + column * depth), 0, 3);
  }
}

Headroom sum_panel(const int8_t* panel, size_t depth, int32_t* sums) {
  const auto ones = hn::Set(u8, 1);
  auto largest_pair = hn::Zero(i16), largest_run = largest_pair;
  for (size_t column = 0; column < kPanelColumns; column += kColumnLanes) {
    auto sum = hn::Zero(i32);
    auto above = hn::Zero(i16), below = above;
    for (size_t line = 0; line < depth / kQuad; ++line) {
      const auto w = hn::LoadU(i8, panel + line * kLine + column * kQuad);
      const auto pairs = pairs_of(ones, w), positive = pairs_of(ones, hn::Max(w, hn::Zero(i8)));
      if (line % kSevenBitLines == 0) above = below = hn::Zero(i16);
      above = hn::Add(above, positive), below = hn::Add(below, hn::Sub(positive, pairs));
      largest_pair = hn::Max(largest_pair, hn::Abs(pairs));
      largest_run = hn::Max(largest_run, hn::Max(above, below));
      sum = add_pairs(sum, pairs, hn::Set(i16, 1));
    }
    hn::StoreU(sum, i32, sums + column);
  }
  return {hn::ReduceMax(i16, largest_pair) <= INT16_MAX / 255,
          hn::ReduceMax(i16, largest_run) <= INT16_MAX / 127};
}

// The weights that are needed next, fetched a little with each line of a tile.
struct Lookahead {
  uintptr_t address;
  size_t stride;
};

// Adds a row's listed quads to its sums. In the sparse method nothing else fetches the weights.
template <Method kMethod>
HWY_INLINE void add_listed(const Product& p, size_t row, const int8_t* w,
                           Total (&sums)[kTileVectors]) {
  const Quad* quad = p.quads + row * quad_room(p.depth);
  auto excess = hn::Zero(i32);
  for (const Quad* end = quad + p.listed[row]; quad < end; ++quad) {
    const int8_t* own = w + quad->at;
    if (kMethod == Method::sparse)
      fetch(reinterpret_cast<uintptr_t>(own) + kTileColumns * p.depth, p.depth);
    const auto x = spread(&quad->quantized);
    UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
      const auto weights = hn::LoadU(i8, own + place_of(v, p.depth));
      sums[v] = kMethod == Method::sparse ? add_products(sums[v], x, weights)
                                          : add_pairs(sums[v], pairs_of(x, weights),
                                                      hn::BitCast(i16, spread(&quad->signs)));
    }
    if (kMethod == Method::sparse) excess = add_excess(excess, x);
  }
  UNROLLED for (auto& sum : sums) sum = without_excess(sum, excess);
}

// Completes one row of a tile's sums, scales it, and writes it.
template <Method kMethod>
HWY_INLINE void finish(const Product& p, const int32_t* totals, size_t row, size_t column,
                       size_t first) {
  Total sums[kTileVectors];
  UNROLLED for (size_t v = 0; v < kTileVectors; ++v) sums[v] =
      hn::LoadU(i32, totals + v * kColumnLanes);
  if (kMethod != Method::dense) add_listed<kMethod>(p, row, p.panels + column * p.depth, sums);
  const hn::RebindToFloat<Sums> d;
  const size_t at = p.places[row] * p.stride + column - first;
  const auto row_scale = hn::Set(d, p.row_scales[row]);
  const auto write = [&](Total sum, size_t i, size_t n) HWY_ATTR {
    const auto scale = hn::Mul(row_scale, hn::LoadU(d, p.scales + column + i));
    auto y = hn::MulAdd(hn::ConvertTo(d, sum), scale, hn::LoadU(d, p.bias + column + i));
    if (p.residual) y = hn::Add(y, load(d, p.residual + at + i, n));
    store(y, d, p.output + at + i, n);
  };
  if (HWY_LIKELY(column + kTileColumns <= p.columns)) {
    UNROLLED for (size_t v = 0; v < kTileVectors; ++v)
        write(sums[v], v * kColumnLanes, kColumnLanes);
    return;
  }
  UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
    const size_t i = v * kColumnLanes;
    if (column + i < p.columns) write(sums[v], i, std::min(kColumnLanes, p.columns - column - i));
  }
}

// 7-bit inputs leave room for the products of several lines in one 16-bit sum. So the 7-bit method
// widens less often, and needs five multiplications where the dense one needs eight.
template <Method kMethod, size_t kRows>
HWY_NOINLINE void tile(const Product& given, size_t row, size_t column, size_t first,
                       Lookahead& ahead) {
  constexpr size_t kLines = kMethod == Method::seven_bit ? kSevenBitLines : 1;
  const size_t depth = given.depth, stride = ahead.stride;
  const int8_t* w = given.panels + column * depth;
  const uint8_t *x = given.rows + row * depth, *end = x + depth;
  uintptr_t next = ahead.address;
  Total sums[kRows][kTileVectors], excesses[kRows];
  UNROLLED for (auto& excess : excesses) excess = hn::Zero(i32);
  UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
    const auto offsets = hn::LoadU(i32, given.offsets + column + v * kColumnLanes);
    UNROLLED for (auto& own : sums) own[v] = hn::ShiftRight<kMethod == Method::seven_bit>(offsets);
  }
  for (; x < end; x += kLines * kQuad, w += kLines * kLine) {
    hn::Vec<decltype(i16)> pairs[kRows][kTileVectors];
    UNROLLED for (size_t line = 0; line < kLines; ++line) {
      fetch(next + line * stride, depth);
      Weights weights[kTileVectors];
      UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
        weights[v] = hn::LoadU(i8, w + line * kLine + place_of(v, depth));
      }
      UNROLLED for (size_t r = 0; r < kRows; ++r) {
        const auto quantized = spread(x + r * depth + line * kQuad);
        excesses[r] = add_excess(excesses[r], quantized);
        UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
          if constexpr (kMethod == Method::seven_bit) {
            const auto more = pairs_of(quantized, weights[v]);
            pairs[r][v] = line ? add_in_16_bits(pairs[r][v], more) : more;
            if (line == kLines - 1)
              sums[r][v] = add_pairs(sums[r][v], pairs[r][v], hn::Set(i16, 1));
          } else {
            sums[r][v] = add_products(sums[r][v], quantized, weights[v]);
          }
        }
      }
    }
    next += kLines * stride;
  }
  ahead.address = next;
  alignas(64) int32_t totals[kRows][kTileColumns];
  UNROLLED for (size_t r = 0; r < kRows; ++r) {
    UNROLLED for (size_t v = 0; v < kTileVectors; ++v) {
      hn::Store(without_excess(sums[r][v], excesses[r]), i32, totals[r] + v * kColumnLanes);
    }
  }
  const Product p = given;  // a copy, which stores cannot alias
  for (size_t r = 0; r < kRows; ++r) finish<kMethod>(p, totals[r], row + r, column, first);
}

template <Method kMethod, size_t kRows, typename... Arguments>
HWY_INLINE void tile_of(size_t rows, Arguments&... arguments) {
  if (rows == kRows) return tile<kMethod, kRows>(arguments...);
  if constexpr (kRows > 1) tile_of<kMethod, kRows - 1>(rows, arguments...);
}

template <Method kMethod, size_t kRows>
void multiply_in_tiles(const Product& p, size_t first, size_t last) {
  const size_t tiles = (p.count + kRows - 1) / kRows, rows = p.count / tiles,
               taller = p.count % tiles;
  for (size_t column = first; column < last; column += kTileColumns) {
    // Between them, the tiles of these columns fetch the next columns' weights.
    const auto here = reinterpret_cast<uintptr_t>(p.panels + column * p.depth);
    Lookahead ahead{here + kTileColumns * p.depth, (kLine + tiles - 1) / tiles};
    for (size_t number = 0, row = 0; number < tiles; row += rows + (number++ < taller))
      tile_of<kMethod, kRows>(rows + (number < taller), p, row, column, first, ahead);
  }
}

void multiply_sparse(const Product p, size_t first, size_t last) {
  for (size_t column = first; column < last; column += kTileColumns) {
    for (size_t row = 0; row < p.count; ++row)
      finish<Method::sparse>(p, p.offsets + column, row, column, first);
  }
}

void multiply(const Product& p, size_t first, size_t last) {
  if (p.method == Method::sparse) return multiply_sparse(p, first, last);
  if constexpr (kAddsPairs) {
    if (p.method == Method::seven_bit)
      return multiply_in_tiles<Method::seven_bit, kSevenBitRows>(p, first, last);
  }
  multiply_in_tiles<Method::dense, kTileRows>(p, first, last);
}
