// Passes over one row of floats: loads and stores of any length, maxima and exponentials.

// Sums are taken 8 lanes wide under AVX-512 too, so that they add up in AVX2's order.
using Floats = hn::CappedTag<float, 8>;
using Vector = hn::Vec<Floats>;
constexpr Floats f32;
constexpr size_t kLanes = hn::MaxLanes(f32);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Calls `visit(offset, lanes)` over a row. For all but the last, `lanes` is a constant.
template <size_t kWidth = kLanes, typename Visit>
HWY_INLINE void each_vector(size_t count, Visit visit) {
  size_t at = 0;
  for (; at + kWidth <= count; at += kWidth) visit(at, kWidth);
  if (at < count) visit(at, count - at);
}

template <typename D>
HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from, size_t lanes, hn::TFromD<D> rest = 0) {
  return lanes == hn::Lanes(d) ? hn::LoadU(d, from) : hn::LoadNOr(hn::Set(d, rest), d, from, lanes);
}

template <typename D>
HWY_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* to, size_t lanes) {
  lanes == hn::Lanes(d) ? hn::StoreU(v, d, to) : hn::StoreN(v, d, to, lanes);
}

// For x <= 0, to about 3e-6. Below -80 it is exactly 0, and a NaN stays one.
template <typename D>
HWY_INLINE hn::Vec<D> exponential(D d, hn::Vec<D> x) {
  const auto rounder = hn::Set(d, 0x1.8p23f);  // adding it leaves an integer in the low bits
  const auto shifted = hn::MulAdd(x, hn::Set(d, 1.44269504f), rounder);
  const auto rest = hn::NegMulAdd(hn::Sub(shifted, rounder), hn::Set(d, 0.69314718f), x);
  auto series = hn::MulAdd(rest, hn::Set(d, 1 / 120.f), hn::Set(d, 1 / 24.f));
  series = hn::MulAdd(series, rest, hn::Set(d, 1 / 6.f));
  series = hn::MulAdd(series, rest, hn::Set(d, 1 / 2.f));
  series = hn::MulAdd(hn::MulAdd(series, rest, hn::Set(d, 1)), rest, hn::Set(d, 1));
  const hn::RebindToUnsigned<D> bits;
  const auto power = hn::ShiftLeft<23>(hn::Add(hn::BitCast(bits, shifted), hn::Set(bits, 127)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -80)), hn::Mul(series, hn::BitCast(d, power)));
}

// cap * tanh(x / cap). A cap of 0 is none.
template <typename D>
HWY_INLINE hn::Vec<D> soft_cap(D d, hn::Vec<D> x, float cap) {
  if (HWY_LIKELY(cap == 0)) return x;
  const auto one = hn::Set(d, 1), e = exponential(d, hn::Mul(hn::Abs(x), hn::Set(d, -2 / cap)));
  const auto size = hn::Mul(hn::Div(hn::Sub(one, e), hn::Add(one, e)), hn::Set(d, cap));
  return hn::CopySignToAbs(size, x);
}

void cap_row(float* logits, size_t count, float cap) {
  const hn::CappedTag<float, 16> d;
  each_vector<hn::MaxLanes(d)>(cap ? count : 0, [&](size_t at, size_t n) HWY_ATTR {
    store(soft_cap(d, load(d, logits + at, n), cap), d, logits + at, n);
  });
}

template <typename D>
HWY_INLINE float maximum(D d, const float* row, size_t count) {
  auto most = hn::Set(d, -kInfinity);
  each_vector<hn::MaxLanes(D())>(count, [&](size_t at, size_t n) HWY_ATTR {
    most = hn::Max(most, load(d, row + at, n, -kInfinity));
  });
  return hn::ReduceMax(d, most);
}

Exponentials exponentials(const float* logits, size_t count) {
  const hn::CappedTag<float, 16> d;
  const float most = std::max(maximum(d, logits, count), std::numeric_limits<float>::lowest());
  auto sum = hn::Zero(d);
  each_vector<hn::MaxLanes(d)>(count, [&](size_t at, size_t n) HWY_ATTR {
    sum = hn::Add(sum,
                  exponential(d, hn::Sub(load(d, logits + at, n, -kInfinity), hn::Set(d, most))));
  });
  return {most, hn::ReduceSum(d, sum)};
}
