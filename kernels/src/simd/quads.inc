// Listing the few values of a row that its method leaves out of the dense loop.

constexpr float kMostSparse = HWY_ARCH_X86 && kHasDotProduct ? 0.25f : 0.6f;
constexpr size_t kMostSparseRows = HWY_ARCH_X86 && kHasDotProduct ? 8 : SIZE_MAX;
constexpr float kMostClipped = kAddsPairs ? 0.12f : 0;
constexpr int32_t kPlus = 0x00010001, kMinus = -1;

HWY_INLINE Quad* list(const uint8_t* quantized, size_t first, size_t count, int32_t signs,
                      Quad* next) {
  for (size_t k = 0; k < count; k += kQuad) {
    uint32_t quad;
    std::memcpy(&quad, quantized + k, sizeof quad);
    *next = {uint32_t((first + k) * kPanelColumns), quad, signs};
    next += quad != 0;
  }
  return next;
}

uint32_t list_sparse(const uint8_t* quantized, size_t depth, Quad* quads) {
  return list(quantized, 0, depth, kPlus, quads) - quads;
}

uint32_t list_clipped(const uint8_t* quantized, size_t depth, Quad* quads, uint8_t* clipped) {
  const hn::CappedTag<uint8_t, 32> d;
  const auto low = hn::Set(d, 64), high = hn::Set(d, 191);
  Quad* next = quads;
  each_vector<hn::MaxLanes(d)>(depth, [&](size_t at, size_t n) HWY_ATTR {
    const auto x = load(d, quantized + at, n, 128);
    store(hn::SaturatedSub(hn::Min(x, high), low), d, clipped + at, n);
    const auto list_excess = [&](auto excess, int32_t signs) HWY_ATTR {
      if (hn::AllTrue(d, hn::Eq(excess, hn::Zero(d)))) return;
      uint8_t bytes[hn::MaxLanes(d)];
      hn::StoreU(excess, d, bytes);
      next = list(bytes, at, n, signs, next);
    };
    list_excess(hn::SaturatedSub(x, high), kPlus);
    list_excess(hn::SaturatedSub(low, x), kMinus);
  });
  return next - quads;
}
