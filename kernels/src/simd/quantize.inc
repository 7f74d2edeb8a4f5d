// From a row of floats to bytes: an activation, a norm, a rotation, and rounding.

constexpr hn::CappedTag<float, 16> wide;
using Wide = hn::Vec<decltype(wide)>;
constexpr size_t kWideLanes = hn::MaxLanes(wide);

// 1 / (1 + e^-x)
HWY_INLINE Wide sigmoid(Wide x) {
  const auto one = hn::Set(wide, 1), small = exponential(wide, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(wide)), small, one), hn::Add(one, small));
}

// The standard normal distribution function, by Abramowitz and Stegun's approximation 26.2.17.
HWY_INLINE Wide normal_cdf(Wide x) {
  const auto one = hn::Set(wide, 1);
  const auto t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(wide, 0.2316419f), one));
  auto series = hn::Set(wide, 1.330274429f);
  for (float term : {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f})
    series = hn::MulAdd(series, t, hn::Set(wide, term));
  const auto bell = exponential(wide, hn::Mul(hn::Mul(x, x), hn::Set(wide, -0.5f)));
  const auto tail = hn::Mul(hn::Mul(series, t), hn::Mul(bell, hn::Set(wide, 0.39894228f)));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(wide)), tail, hn::Sub(one, tail));
}

HWY_INLINE Wide activate(Activation activation, Wide x) {
  switch (activation) {
    case Activation::relu:
      return hn::Max(x, hn::Zero(wide));
    case Activation::gelu:
      return hn::Mul(x, normal_cdf(x));
    case Activation::gelu_tanh: {  // (1 + tanh(y)) / 2 is sigmoid(2y)
      const auto slope =
          hn::MulAdd(hn::Mul(x, x), hn::Set(wide, 0.071354816f), hn::Set(wide, 1.5957691f));
      return hn::Mul(x, sigmoid(hn::Mul(x, slope)));
    }
    case Activation::silu:
      return hn::Mul(x, sigmoid(x));
    default:
      return x;
  }
}

// Multiplies a block by the Hadamard matrix of 1 and -1, in six rounds of sums and differences.
// They come in the same order at every vector width.
HWY_INLINE void rotate(float* block) {
  static constexpr float kSigns[][16] = {{1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1, 1, -1},
                                         {1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1, -1, -1},
                                         {1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1, 1, -1, -1, -1, -1},
                                         {1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1, -1}};
  constexpr size_t kVectors = kRotation / kWideLanes;
  Wide x[kVectors];
  UNROLLED for (size_t v = 0; v < kVectors; ++v) {
    auto own = hn::LoadU(wide, block + v * kWideLanes);
    own = hn::MulAdd(own, hn::LoadU(wide, kSigns[0]), hn::Reverse2(wide, own));
    own = hn::MulAdd(own, hn::LoadU(wide, kSigns[1]), hn::Shuffle1032(own));
    if (kWideLanes >= 8)
      own = hn::MulAdd(own, hn::LoadU(wide, kSigns[2]), hn::SwapAdjacentBlocks(own));
    if (kWideLanes == 16)
      own = hn::MulAdd(own, hn::LoadU(wide, kSigns[3]), hn::ConcatLowerUpper(wide, own, own));
    x[v] = own;
  }
  UNROLLED for (size_t distance = 1; distance < kVectors; distance *= 2) {
    UNROLLED for (size_t v = 0; v < kVectors; ++v) {
      if (v & distance) continue;
      const auto sum = hn::Add(x[v], x[v | distance]);
      x[v | distance] = hn::Sub(x[v], x[v | distance]);
      x[v] = sum;
    }
  }
  UNROLLED for (size_t v = 0; v < kVectors; ++v) hn::StoreU(x[v], wide, block + v * kWideLanes);
}

// Folds a row, padded with zeros, into one value. There are 32 partial results at every vector
// width, so that the order is the same, and no operation waits for the one before it.
template <typename Add, typename Merge>
HWY_INLINE float fold(const float* row, size_t count, Add add, Merge merge) {
  constexpr size_t kParts = 32, kVectors = kParts / kWideLanes;
  Wide parts[kVectors];
  UNROLLED for (auto& part : parts) part = hn::Zero(wide);
  each_vector<kParts>(count, [&](size_t at, size_t n) HWY_ATTR {
    UNROLLED for (size_t v = 0; v < kVectors; ++v) {
      if (const size_t first = v * kWideLanes; first < n)
        parts[v] = add(parts[v], load(wide, row + at + first, std::min(kWideLanes, n - first)));
    }
  });
  UNROLLED for (size_t half = kVectors / 2; half; half /= 2) {
    UNROLLED for (size_t v = 0; v < half; ++v) parts[v] = merge(parts[v], parts[v + half]);
  }
  UNROLLED for (size_t half = kWideLanes / 2; half; half /= 2) parts[0] =
      merge(parts[0], hn::SlideDownLanes(wide, parts[0], half));
  return hn::GetLane(parts[0]);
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

// Rounds, and clips to a byte. Flipping the top bit turns a zero point of 128 into a signed byte.
HWY_INLINE void quantize(const float* row, size_t count, float factor, int zero, uint8_t flip,
                         uint8_t* quantized) {
  const hn::Rebind<uint8_t, decltype(wide)> bytes;
  const auto most = hn::Set(wide, 255);
  each_vector<kWideLanes>(count, [&](size_t at, size_t n) HWY_ATTR {
    const auto x =
        hn::Clamp(hn::Mul(load(wide, row + at, n), hn::Set(wide, factor)), hn::Neg(most), most);
    const auto integer =
        hn::Add(hn::NearestInt(x), hn::Set(hn::RebindToSigned<decltype(wide)>(), zero));
    store(hn::Xor(hn::DemoteTo(bytes, integer), hn::Set(bytes, flip)), bytes, quantized + at, n);
  });
}

HWY_INLINE float row_scale(const Quantization& how, const float* row) {
  const bool is_positive = how.rounding == Rounding::positive;
  const auto larger = [&](Wide peak, Wide x)
                          HWY_ATTR { return hn::Max(peak, is_positive ? x : hn::Abs(x)); };
  const float scale = fold(row, how.depth, larger, larger) * (is_positive ? 1 / 255.f : 1 / 127.f);
  if (how.rounding != Rounding::seven_bit) return scale;
  const float squares = fold(
      row, how.depth, [](Wide sum, Wide x) HWY_ATTR { return hn::MulAdd(x, x, sum); },
      [](Wide a, Wide b) HWY_ATTR { return hn::Add(a, b); });
  return std::max(scale, std::sqrt(squares / how.depth) / kSevenBitRms);
}

float quantize_row(const Quantization& given, const float* row, float* scratch,
                   uint8_t* quantized) {
  const Quantization how = given;  // a copy, which stores cannot alias
  if (how.activation != Activation::none || how.is_gated) {
    each_vector<kWideLanes>(how.width, [&](size_t at, size_t n) HWY_ATTR {
      const auto x = activate(how.activation, load(wide, row + at, n));
      store(how.is_gated ? hn::Mul(x, load(wide, row + how.width + at, n)) : x, wide, scratch + at,
            n);
    });
    row = scratch;
  }
  const auto statistics = moments(how, row);
  const auto mean = hn::Set(wide, statistics.first), factor = hn::Set(wide, statistics.second);
  each_vector<kWideLanes>(how.width, [&](size_t at, size_t n) HWY_ATTR {
    auto x = hn::Mul(hn::Sub(load(wide, row + at, n), mean), factor);
    if (how.gain) x = hn::Mul(x, load(wide, how.gain + at, n));
    if (how.shift) x = hn::Add(x, load(wide, how.shift + at, n));
    store(x, wide, scratch + at, n);
  });
  std::fill(scratch + how.width, scratch + how.depth, 0.f);
  for (size_t at = 0; how.is_rotated && at < how.depth; at += kRotation) rotate(scratch + at);
  const bool is_positive = how.rounding == Rounding::positive;
  const float scale = how.rounding == Rounding::fixed ? 1 : row_scale(how, scratch);
  const float inverse = scale > 1e-30f ? 1 / scale : 0;
  quantize(scratch, how.depth, inverse, is_positive ? 0 : 128, 0, quantized);
  if (how.rounding != Rounding::split) return scale;
  each_vector<kWideLanes>(how.depth, [&](size_t at, size_t n) HWY_ATTR {
    const auto x = hn::Mul(load(wide, scratch + at, n), hn::Set(wide, inverse));
    store(hn::Sub(x, hn::Round(x)), wide, scratch + at, n);
  });
  quantize(scratch, how.depth, kRemainderRange, 128, 0, quantized + how.depth);
  return scale;
}

void quantize_to_bytes(const float* row, size_t count, bool is_signed, uint8_t* quantized) {
  quantize(row, count, 1, 128, is_signed ? 0x80 : 0, quantized);
}
