// Estimating logits by table look-ups, choosing candidates, and their exact products.

namespace screen {

constexpr hn::CappedTag<uint8_t, kScreenBlock> u8;
constexpr hn::Repartition<uint16_t, decltype(u8)> u16;
constexpr hn::Repartition<int16_t, decltype(u8)> i16;
constexpr hn::Repartition<int32_t, decltype(u8)> i32;
constexpr hn::Repartition<float, decltype(u8)> floats;
constexpr size_t kByteLanes = hn::MaxLanes(u8), kFloatLanes = hn::MaxLanes(floats);
constexpr size_t kVectorsInBlock = kScreenBlock / kByteLanes, kTileRows = 4;
// Loading a table takes longer than a look-up, so each load must serve several vectors of ids.
constexpr size_t kTileBlocks = kVectorsInBlock == 1 ? 4 : 1;
constexpr size_t kFetchAhead = 2048;  // in bytes of codes
using Bytes = hn::Vec<decltype(u8)>;

// The empty assembly keeps the compiler from reordering a run's sums, which would spill them.
HWY_INLINE Bytes add_look_up(Bytes sums, Bytes table, Bytes codes) {
  auto raw = hn::Add(sums, hn::TableLookupBytes(table, codes)).raw;
#if HWY_ARCH_X86
  asm volatile("" : "+v"(raw));
#endif
  return Bytes{raw};
}

HWY_INLINE void write_estimates(const Scan& scan, size_t row, size_t id, const uint16_t* totals) {
  const ScreenRow own = scan.rows[row];
  const float *scales = scan.scales + id, *projections = scan.projections + id;
  const float* bias = scan.bias + id;
  float* estimates = scan.estimates + row * scan.stride + id;
  const hn::Rebind<uint16_t, decltype(i32)> narrow;
  UNROLLED for (size_t at = 0; at < kScreenBlock; at += kFloatLanes) {
    const auto total = hn::ConvertTo(floats, hn::PromoteTo(i32, hn::LoadU(narrow, totals + at)));
    const auto sum = hn::Sub(total, hn::Set(floats, own.zero_point));
    const auto scale = hn::Mul(hn::LoadU(floats, scales + at), hn::Set(floats, own.scale));
    const auto known =
        hn::MulAdd(hn::LoadU(floats, projections + at), hn::Set(floats, own.along),
                   hn::Add(hn::LoadU(floats, bias + at), hn::Set(floats, own.offset)));
    hn::StoreU(hn::MulAdd(sum, scale, known), floats, estimates + at);
  }
}

// Some neighbouring blocks of ids, for up to kRows rows.
template <size_t kBlocks, size_t kRows = kTileRows>
HWY_NOINLINE void estimate_tile(const Scan& scan, size_t row, size_t id) {
  if constexpr (kRows > 1) {
    if (scan.count - row < kRows) return estimate_tile<kBlocks, kRows - 1>(scan, row, id);
  }
  constexpr size_t kVectors = kBlocks * kVectorsInBlock;
  const size_t row_bytes = scan.inputs / 2 * kCodes;
  const size_t block_bytes = scan.inputs / kQuad * kScreenBlock;
  const uint8_t *tables = scan.tables + row * row_bytes, *end = tables + row_bytes;
  const uint8_t* codes = scan.codes + id * (scan.inputs / kQuad);
  // A 16-bit lane spans two ids. `both` adds up whole lanes, and `odd` their high bytes.
  hn::Vec<decltype(u16)> both[kRows][kVectors], odd[kRows][kVectors];
  UNROLLED for (size_t r = 0; r < kRows; ++r) {
    UNROLLED for (size_t v = 0; v < kVectors; ++v) both[r][v] = odd[r][v] = hn::Zero(u16);
  }
  while (tables < end) {
    Bytes sums[kRows][kVectors];
    UNROLLED for (auto& own : sums) { UNROLLED for (auto& sum : own) sum = hn::Zero(u8); }
    UNROLLED for (size_t line = 0; line < kTableRun / 2; ++line, codes += kScreenBlock) {
      // The address may lie past the codes.
      const uintptr_t later =
          reinterpret_cast<uintptr_t>(codes) + (kBlocks > 1 ? kBlocks * block_bytes : kFetchAhead);
      UNROLLED for (size_t block = 0; block < kBlocks; ++block) {
        __builtin_prefetch(reinterpret_cast<void*>(later + block * block_bytes), 0,
                           kBlocks > 1 ? 2 : 3);
      }
      UNROLLED for (size_t half = 0; half < 2; ++half, tables += kCodes) {
        Bytes indices[kVectors];
        UNROLLED for (size_t v = 0; v < kVectors; ++v) {
          const auto packed = hn::LoadU(
              u8, codes + v / kVectorsInBlock * block_bytes + v % kVectorsInBlock * kByteLanes);
          indices[v] = half ? hn::ShiftRight<4>(packed) : hn::And(packed, hn::Set(u8, 15));
        }
        UNROLLED for (size_t r = 0; r < kRows; ++r) {
          const auto table = hn::LoadDup128(u8, tables + r * row_bytes);
          UNROLLED for (size_t v = 0; v < kVectors; ++v) {
            sums[r][v] = add_look_up(sums[r][v], table, indices[v]);
          }
        }
      }
    }
    UNROLLED for (size_t r = 0; r < kRows; ++r) {
      UNROLLED for (size_t v = 0; v < kVectors; ++v) {
        const auto lanes = hn::BitCast(u16, sums[r][v]);
        both[r][v] = hn::Add(both[r][v], lanes);
        odd[r][v] = hn::Add(odd[r][v], hn::ShiftRight<8>(lanes));
      }
    }
  }
  alignas(64) uint16_t totals[kRows][kBlocks * kScreenBlock];
  UNROLLED for (size_t r = 0; r < kRows; ++r) {
    UNROLLED for (size_t v = 0; v < kVectors; ++v) {
      const auto even = hn::Sub(both[r][v], hn::ShiftLeft<8>(odd[r][v]));
      hn::StoreInterleaved2(even, odd[r][v], u16, totals[r] + v * kByteLanes);
    }
  }
  for (size_t r = 0; r < kRows; ++r) {
    for (size_t at = 0; at < kBlocks * kScreenBlock; at += kScreenBlock)
      write_estimates(scan, row + r, id + at, totals[r] + at);
  }
}

template <size_t kBlocks = kTileBlocks>
void estimate(const Scan& scan, size_t first, size_t last) {
  for (; first + kBlocks * kScreenBlock <= last; first += kBlocks * kScreenBlock) {
    for (size_t row = 0; row < scan.count; row += kTileRows)
      estimate_tile<kBlocks>(scan, row, first);
  }
  if constexpr (kBlocks > 1) estimate<1>(scan, first, last);
}

void group_maxima(const float* values, size_t count, size_t groups, float* maxima) {
  std::copy_n(values, groups, maxima);
  for (size_t first = groups; first < count; first += groups) {
    const size_t size = std::min(groups, count - first);
    UNROLLED for (size_t at = 0; at < size; at += kFloatLanes) {
      const auto more = hn::LoadU(floats, values + first + at);
      hn::StoreU(hn::Max(hn::LoadU(floats, maxima + at), more), floats, maxima + at);
    }
  }
}

// Unsigned keys in the order of the floats that they stand for.
HWY_INLINE float float_of(uint32_t key) {
  return hwy::BitCastScalar<float>(key >> 31 ? key ^ 0x80000000 : ~key);
}

// By bisection, which has no branches to mispredict.
float nth_largest(const float* values, size_t count, size_t n) {
  uint32_t key = 0;
  for (uint32_t bit = 0x80000000; bit; bit >>= 1) {
    const auto threshold = hn::Set(floats, float_of(key | bit));
    auto reached = hn::Zero(i32);
    UNROLLED for (size_t at = 0; at < count; at += kFloatLanes) {
      const auto reaches = hn::Ge(hn::LoadU(floats, values + at), threshold);
      reached = hn::Sub(reached, hn::VecFromMask(i32, hn::RebindMask(i32, reaches)));
    }
    key |= size_t(hn::ReduceSum(i32, reached)) >= n ? bit : 0;
  }
  return key ? float_of(key) : -kInfinity;
}

size_t list_reaching(const float* values, size_t count, float threshold, uint32_t* ids) {
  size_t listed = 0;
  for (size_t first = 0; first < count; first += kScreenBlock) {
    uint64_t bits = 0;
    UNROLLED for (size_t at = 0; at < kScreenBlock; at += kFloatLanes) {
      const auto some = hn::LoadU(floats, values + first + at);
      bits |= hn::BitsFromMask(floats, hn::Ge(some, hn::Set(floats, threshold))) << at;
    }
    for (; bits; bits &= bits - 1) ids[listed++] = first + __builtin_ctzll(bits);
  }
  return listed;
}

float tail(const float* estimates, const float* scales, size_t count, float variance,
           float threshold, float max) {
  constexpr size_t kSums = 16;  // whatever the vectors' width, so that the order is the same
  hn::Vec<decltype(floats)> sums[kSums / kFloatLanes];
  UNROLLED for (auto& sum : sums) sum = hn::Zero(floats);
  for (size_t first = 0; first < count; first += kSums) {
    UNROLLED for (size_t at = 0; at < kSums; at += kFloatLanes) {
      const auto scale = hn::LoadU(floats, scales + first + at);
      const auto squared = hn::Mul(scale, scale);
      const auto x = hn::Sub(hn::LoadU(floats, estimates + first + at), hn::Set(floats, max));
      const auto counts = hn::Lt(hn::NegMulAdd(squared, hn::Set(floats, variance), x),
                                 hn::Set(floats, threshold - max));
      const auto term =
          exponential(floats, hn::NegMulAdd(squared, hn::Set(floats, variance / 2), x));
      sums[at / kFloatLanes] = hn::Add(sums[at / kFloatLanes], hn::IfThenElseZero(counts, term));
    }
  }
  float parts[kSums], total = 0;
  UNROLLED for (size_t at = 0; at < kSums; at += kFloatLanes) {
    hn::StoreU(sums[at / kFloatLanes], floats, parts + at);
  }
  for (float part : parts) total += part;
  return total;
}

// In 16 bits, so that no weights can saturate a sum.
void exact_logits(const Product& p, size_t row, const uint32_t* ids, size_t id_count,
                  float* logits) {
  constexpr size_t kIds = 4;
  const hn::Rebind<uint8_t, decltype(i16)> inputs;
  const hn::Rebind<int8_t, decltype(i16)> weights;
  const size_t depth = p.depth;
  const uint8_t* x = p.rows + row * depth;
  const auto weights_of = [&](size_t i) {
    return p.panels + ids[std::min(i, id_count - 1)] * depth;
  };
  for (size_t first = 0; first < id_count; first += kIds) {
    const int8_t *own[kIds], *later[kIds];
    hn::Vec<decltype(i32)> sums[kIds];
    UNROLLED for (size_t i = 0; i < kIds; ++i) {
      own[i] = weights_of(first + i);
      later[i] = weights_of(first + i + 2 * kIds);
      sums[i] = hn::Zero(i32);
    }
    for (size_t run = 0; run < depth; run += kRunInputs) {
      UNROLLED for (const int8_t* next : later) __builtin_prefetch(next + run);
      UNROLLED for (size_t lane = 0; lane < kRunInputs; lane += hn::MaxLanes(i16)) {
        const size_t at = run + lane;
        const auto centred =
            hn::Sub(hn::PromoteTo(i16, hn::LoadU(inputs, x + at)), hn::Set(i16, 128));
        UNROLLED for (size_t i = 0; i < kIds; ++i) {
          const auto w = hn::PromoteTo(i16, hn::LoadU(weights, own[i] + at));
          sums[i] = hn::Add(sums[i], hn::WidenMulPairwiseAdd(i32, centred, w));
        }
      }
    }
    UNROLLED for (size_t i = 0; i < kIds; ++i) {
      if (first + i >= id_count) break;
      const uint32_t id = ids[first + i];
      logits[first + i] = std::fma(float(hn::ReduceSum(i32, sums[i])),
                                   p.row_scales[row] * p.scales[id], p.bias[id]);
    }
  }
}

constexpr ScreenLoops kLoops{estimate<>,    group_maxima, nth_largest,
                             list_reaching, tail,         exact_logits};

}  // namespace screen
