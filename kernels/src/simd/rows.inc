// Passes over one row of floats: norms, rounding to bytes, and exponentials.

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

// The mean to subtract, and the factor that then gives unit variance.
HWY_INLINE std::pair<float, float> moments(const Quantization& how, const float* row) {
  float mean = 0;
  if (how.norm == Norm::none) return {0, 1};
  if (auto sum = hn::Zero(f32); how.norm == Norm::layer) {
    each_vector(how.width,
                [&](size_t at, size_t n) HWY_ATTR { sum = hn::Add(sum, load(f32, row + at, n)); });
    mean = hn::ReduceSum(f32, sum) / how.width;
  }
  auto squares = hn::Zero(f32);
  each_vector(how.width, [&](size_t at, size_t n) HWY_ATTR {
    const auto x = hn::Sub(load(f32, row + at, n, mean), hn::Set(f32, mean));
    squares = hn::MulAdd(x, x, squares);
  });
  return {mean, 1 / std::sqrt(hn::ReduceSum(f32, squares) / how.width + how.epsilon)};
}

// Rounds, and clips to a byte. Flipping the top bit turns a zero of 128 into a signed byte.
HWY_INLINE void quantize(const float* row, size_t count, float factor, int zero, uint8_t flip,
                         uint8_t* quantized) {
  const hn::Rebind<uint8_t, Floats> bytes;
  const auto most = hn::Set(f32, 255);
  each_vector(count, [&](size_t at, size_t n) HWY_ATTR {
    const auto x =
        hn::Clamp(hn::Mul(load(f32, row + at, n), hn::Set(f32, factor)), hn::Neg(most), most);
    const auto integer = hn::Add(hn::NearestInt(x), hn::Set(hn::RebindToSigned<Floats>(), zero));
    store(hn::Xor(hn::DemoteTo(bytes, integer), hn::Set(bytes, flip)), bytes, quantized + at, n);
  });
}

float quantize_row(const Quantization& given, const float* row, float* scratch,
                   uint8_t* quantized) {
  const Quantization how = given;  // a copy, which stores cannot alias
  const auto statistics = moments(how, row);
  const auto mean = hn::Set(f32, statistics.first), factor = hn::Set(f32, statistics.second);
  const bool is_positive = how.rounding == Rounding::positive;
  auto peak = hn::Zero(f32);
  each_vector(how.width, [&](size_t at, size_t n) HWY_ATTR {
    auto x = hn::Mul(hn::Sub(load(f32, row + at, n), mean), factor);
    if (how.gain) x = hn::Mul(x, load(f32, how.gain + at, n));
    if (how.shift) x = hn::Add(x, load(f32, how.shift + at, n));
    if (n < kLanes) x = hn::IfThenElseZero(hn::FirstN(f32, n), x);
    peak = hn::Max(peak, is_positive ? x : hn::Abs(x));
    store(x, f32, scratch + at, n);
  });
  const float scale = how.rounding == Rounding::fixed
                          ? 1
                          : hn::ReduceMax(f32, peak) * (is_positive ? 1 / 255.f : 1 / 127.f);
  const float inverse = scale > 1e-30f ? 1 / scale : 0;
  quantize(scratch, how.width, inverse, is_positive ? 0 : 128, 0, quantized);
  if (how.rounding != Rounding::split) return scale;
  each_vector(how.width, [&](size_t at, size_t n) HWY_ATTR {
    const auto x = hn::Mul(load(f32, scratch + at, n), hn::Set(f32, inverse));
    store(hn::Sub(x, hn::Round(x)), f32, scratch + at, n);
  });
  quantize(scratch, how.width, kRemainderRange, 128, 0, quantized + how.remainder_offset);
  return scale;
}

void quantize_to_bytes(const float* row, size_t count, bool is_signed, uint8_t* quantized) {
  quantize(row, count, 1, 128, is_signed ? 0x80 : 0, quantized);
}
