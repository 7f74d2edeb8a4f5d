// The inner loops against plain ones, at odd sizes. It needs no ONNX Runtime, so it can run under
// an emulator. Every buffer has its exact size, for AddressSanitizer.
#include "simd.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#include "screen_loops.h"

using namespace seqport::kernels;

namespace {

std::mt19937 generator(0);

template <typename T>
std::vector<T> draw(size_t count, double least, double most) {
  std::vector<T> values(count);
  for (T& value : values) value = std::uniform_real_distribution(least, most)(generator);
  return values;
}

void expect_near(double got, double expected, double tolerance, const char* what) {
  if (std::abs(got - expected) <= tolerance) return;
  std::fprintf(stderr, "%s: %g, expected %g\n", what, got, expected);
  std::exit(1);
}

double activated(Activation activation, double x) {
  const double in_tanh = std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
  const double results[] = {x, std::max(x, 0.0), x * std::erfc(-x / std::sqrt(2)) / 2,
                            x * (1 + std::tanh(in_tanh)) / 2, x / (1 + std::exp(-x))};
  return results[int(activation)];
}

void test_quantization(size_t width, Activation activation, bool is_gated, bool is_rotated) {
  const size_t depth = round_up(width, is_rotated ? kRotation : kQuad);
  const auto row = draw<float>(is_gated ? 2 * width : width, -3, 5),
             gain = draw<float>(width, 1, 2);
  std::vector<float> space(depth);
  std::vector<uint8_t> quantized(depth);
  const Rounding rounding = is_rotated ? Rounding::seven_bit : Rounding::rows;
  const Quantization how{activation, is_gated,   Norm::layer, 0.1f,  gain.data(),
                         nullptr,    is_rotated, rounding,    width, depth};
  const float scale = simd().quantize_row(how, row.data(), space.data(), quantized.data());
  std::vector<double> x(depth);
  for (size_t i = 0; i < width; ++i)
    x[i] = activated(activation, row[i]) * (is_gated ? row[width + i] : 1);
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width;
  double variance = 0.1, peak = 0, mean_square = 0;
  for (size_t i = 0; i < width; ++i) variance += (x[i] - mean) * (x[i] - mean) / width;
  for (size_t i = 0; i < width; ++i) x[i] = (x[i] - mean) / std::sqrt(variance) * gain[i];
  for (size_t i = 0; i < depth; ++i) {
    double expected = is_rotated ? 0 : x[i];
    for (size_t j = 0; is_rotated && j < kRotation; ++j)
      expected += x[i - i % kRotation + j] * (__builtin_parity(i & j) ? -1 : 1);
    peak = std::max(peak, std::abs(expected));
    mean_square += expected * expected / depth;
    expect_near((quantized[i] - 128) * scale, expected, 0.501 * scale + 1e-6, "quantize_row");
  }
  const double wanted = std::max(peak / 127, is_rotated ? std::sqrt(mean_square) / 21 : 0);
  expect_near(scale, wanted, 1e-4 * wanted + 1e-8, "a row's scale");
}

void test_rows(size_t width) {
  for (int kind = 0; kind < 10; ++kind)
    test_quantization(width, Activation(kind % 5), kind % 3 == 1, kind % 2);
  const auto row = draw<float>(width, -3, 5);
  double sum = 0;
  for (float x : row) sum += std::exp(x);
  const auto [max, total] = simd().exponentials(row.data(), width);
  expect_near(max + std::log(total), std::log(sum), 1e-5, "exponentials");
}

// With `extreme`, every 16-bit sum is as large as it may be.
void test_product(Method method, size_t count, size_t depth, size_t columns, bool extreme) {
  const size_t padded = round_up(columns, kColumnBlock);
  const double most = method == Method::seven_bit ? 32.9 : 64.9;
  const auto rows = draw<uint8_t>(count * depth, extreme ? 255 : 0, 255.9);
  const auto panels = draw<int8_t>(padded * depth, extreme ? most - 0.5 : -most, most);
  const auto steps = draw<float>(count, 1, 2), scales = draw<float>(padded, 1, 2),
             bias = draw<float>(padded, -9, 9), residual = draw<float>(count * columns, -9, 9);
  std::vector<int32_t> offsets(padded);
  for (size_t at = 0; at < padded; at += kPanelColumns) {
    const Headroom room = simd().sum_panel(&panels[at * depth], depth, &offsets[at]);
    expect_near(room.in_any_method, true, 0, "sum_panel");
    if (extreme && depth > 8)
      expect_near(room.with_seven_bits, method == Method::seven_bit, 0, "sum_panel");
  }
  for (int32_t& offset : offsets) offset *= -128;
  std::vector<uint32_t> places(count), listed(count);
  std::iota(places.rbegin(), places.rend(), 0);
  std::vector<Quad> quads(count * quad_room(depth));
  std::vector<uint8_t> narrow(rows.size());
  for (size_t row = 0; row < count; ++row) {
    Quad* own = &quads[row * quad_room(depth)];
    listed[row] = method == Method::sparse
                      ? simd().list_sparse(&rows[row * depth], depth, own)
                      : simd().list_clipped(&rows[row * depth], depth, own, &narrow[row * depth]);
  }
  std::vector<float> output(count * columns);
  simd().multiply(
      {method, (method == Method::seven_bit ? narrow : rows).data(), steps.data(), quads.data(),
       listed.data(), count, depth, panels.data(), offsets.data(), scales.data(), bias.data(),
       columns, places.data(), residual.data(), output.data(), columns},
      0, columns);
  for (size_t row = 0; row < count; ++row) {
    for (size_t n = 0; n < columns; ++n) {
      double sum = 0;
      for (size_t k = 0; k < depth; ++k)
        sum += (rows[row * depth + k] - 128) *
               panels[n / 16 * 16 * depth + k / 4 * 64 + n % 16 * 4 + k % 4];
      const size_t at = places[row] * columns + n;
      const double expected = sum * steps[row] * scales[n] + bias[n] + residual[at];
      expect_near(output[at], expected, 1e-6 * std::abs(expected) + 1e-3, "multiply");
    }
  }
}

template <typename Key, typename Value, typename Attend>
void test_attention(Attend attend, size_t count, size_t slots, size_t size) {
  constexpr bool kRounds = sizeof(Key) == 1;
  auto queries = draw<float>(count * size, -9, 9), bias = draw<float>(count * slots, -1, 1);
  for (float& x : queries) x = kRounds ? std::rint(x) : x / 1000;
  for (size_t i = 0; i < bias.size(); ++i)
    bias[i] = i % slots && generator() % 2 ? -1e30f : bias[i];
  const auto keys = draw<Key>(slots * size, 0, 255);
  const auto values = draw<Value>(slots * size, -100, 100);
  const std::vector<float> scales(size, 1 / 255.f);
  std::vector<float> output(count * size), space(simd().attention_scratch(slots, size));
  Head<Key, Value> head{queries.data(), output.data(), count, size,
                        keys.data(),    values.data(), slots, size,
                        size,           bias.data(),   1e-3f, scales.data()};
  attend(head, space.data());
  // The last query gives the same bits alone, and again when its list of visible slots is reused.
  std::vector<float> alone(size);
  head.queries += (count - 1) * size;
  head.bias += (count - 1) * slots;
  head.output = alone.data();
  head.count = 1;
  for (bool repeats_bias : {false, true}) {
    head.repeats_bias = repeats_bias;
    attend(head, space.data());
    for (size_t i = 0; i < size; ++i)
      expect_near(alone[i], output[(count - 1) * size + i], 0, "attend alone");
  }
  for (size_t q = 0; q < count; ++q) {
    std::vector<double> weights(slots), mixed(size);
    for (size_t s = 0; s < slots; ++s) {
      const double dot =
          std::inner_product(&queries[q * size], &queries[q * size] + size, &keys[s * size], 0.0);
      weights[s] = std::exp((kRounds ? 1e-3 * dot : dot) + bias[q * slots + s]);
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    double total = 0, given = 0;
    for (size_t s = 0; s < slots; ++s) {
      total += weights[s] / sum;
      const double due = kRounds ? std::rint(total * 255) / 255 : total;
      for (size_t i = 0; i < size; ++i) mixed[i] += (due - given) * values[s * size + i];
      given = due;
    }
    for (size_t i = 0; i < size; ++i)  // a tie may move a 255th to the next slot
      expect_near(output[q * size + i], mixed[i], kRounds ? 0.8 : 0.01, "attend");
  }
}

// With `extreme`, every sum of look-ups is as large as it may be.
void test_estimates(size_t count, size_t inputs, bool extreme) {
  const size_t ids = 2 * kScreenBlock, pairs = inputs / 2;
  auto tables = draw<uint8_t>(count * pairs * kCodes, extreme ? 15 : 0, 15.9);
  for (size_t at = 0; at < tables.size(); ++at) tables[at] += at / kCodes % kTableRun ? 0 : 15;
  const auto codes = draw<uint8_t>(ids * inputs / 4, 0, 255.9);
  const auto scales = draw<float>(ids, 1, 2), projections = draw<float>(ids, -1, 1),
             bias = draw<float>(ids, -9, 9);
  std::vector<ScreenRow> rows;
  for (float x : draw<float>(count, 1, 2)) rows.push_back({100 * x, x, 3 * x, -x, 0});
  std::vector<float> estimates(count * ids);
  simd().screen->estimate({tables.data(), rows.data(), count, inputs, codes.data(), scales.data(),
                           projections.data(), bias.data(), estimates.data(), ids},
                          0, ids);
  for (size_t row = 0; row < count; ++row) {
    const ScreenRow& own = rows[row];
    for (size_t id = 0; id < ids; ++id) {
      double sum = -own.zero_point;
      for (size_t pair = 0; pair < pairs; ++pair) {
        const int byte = codes[id / 64 * 16 * inputs + pair / 2 * 64 + id % 64];
        sum += tables[(row * pairs + pair) * kCodes + (pair % 2 ? byte / 16 : byte % 16)];
      }
      const double expected =
          sum * own.scale * scales[id] + own.along * projections[id] + own.offset + bias[id];
      expect_near(estimates[row * ids + id], expected, 0.1, "estimate");
    }
  }
}

void test_candidates(size_t count, size_t groups) {
  const ScreenLoops& loops = *simd().screen;
  auto values = draw<float>(count, -5, 3);
  values.back() = -INFINITY;
  std::vector<float> maxima(groups), expected(groups, -INFINITY), sorted = values;
  loops.group_maxima(values.data(), count, groups, maxima.data());
  for (size_t id = 0; id < count; ++id)
    expected[id % groups] = std::max(expected[id % groups], values[id]);
  expect_near(maxima == expected, true, 0, "group_maxima");

  std::sort(sorted.rbegin(), sorted.rend());
  const auto scales = draw<float>(count, 0, 2);
  for (size_t n : {size_t(1), size_t(9), count - 9, count}) {
    const float threshold = loops.nth_largest(values.data(), count, n);
    expect_near(threshold == sorted[n - 1], true, 0, "nth_largest");
    std::vector<uint32_t> ids(n), reaching;
    double tail = 0;
    for (size_t id = 0; id < count; ++id) {
      const double variance = 0.3 * scales[id] * scales[id];
      if (values[id] >= threshold) reaching.push_back(id);
      if (values[id] < threshold + variance) tail += std::exp(values[id] - variance / 2 - 3);
    }
    const size_t listed = loops.list_reaching(values.data(), count, threshold, ids.data());
    expect_near(listed == n && ids == reaching, true, 0, "list_reaching");
    expect_near(loops.tail(values.data(), scales.data(), count, 0.3f, threshold, 3), tail,
                1e-5 * tail, "tail");
  }
}

void test_exact_logits(size_t count, size_t depth) {
  constexpr size_t kColumns = 11;
  const auto rows = draw<uint8_t>(2 * depth, 0, 255.9);
  const auto weights = draw<int8_t>(kColumns * depth, -128.9, 127.9);
  const auto row_scales = draw<float>(2, 1, 2), scales = draw<float>(kColumns, 1, 2),
             bias = draw<float>(kColumns, -9, 9);
  const auto ids = draw<uint32_t>(count, 0, kColumns);
  Product product{};
  product.rows = rows.data(), product.row_scales = row_scales.data(), product.depth = depth;
  product.panels = weights.data(), product.scales = scales.data(), product.bias = bias.data();
  std::vector<float> logits(count);
  simd().screen->exact_logits(product, 1, ids.data(), count, logits.data());
  for (size_t i = 0; i < count; ++i) {
    double sum = 0;
    for (size_t k = 0; k < depth; ++k) sum += (rows[depth + k] - 128) * weights[ids[i] * depth + k];
    const double expected = sum * row_scales[1] * scales[ids[i]] + bias[ids[i]];
    expect_near(logits[i], expected, 1e-6 * std::abs(expected) + 1e-3, "exact_logits");
  }
}

void test_screen() {
  for (size_t count : {1, 2, 3, 4, 7}) test_estimates(count, count % 2 ? 96 : 32, false);
  test_estimates(1, kMostScreenInputs, true);
  test_candidates(64, 64);
  test_candidates(320, 128);
  for (size_t count : {0, 1, 4, 14}) test_exact_logits(count, 96);
}

}  // namespace

int main() {
  if (!instruction_set()) return 77;
  for (size_t width : {1, 3, 8, 17, 64, 131}) test_rows(width);
  for (size_t count : {1, 2, 3, 4, 5, 6, 7, 13}) {
    for (size_t depth : {4, 28, 48, 272}) {
      for (size_t columns : {1, 15, 64, 83}) {
        for (Method method : {Method::dense, Method::sparse, Method::seven_bit}) {
          if (method == Method::seven_bit && (depth % 16 || !simd().most_clipped)) continue;
          test_product(method, count, depth, columns, count == 2);
        }
      }
    }
    for (size_t slots : {1, 7, 8, 37}) {
      for (size_t size : {1, 6, 32, 64, 80}) {
        test_attention<float, float>(simd().attend_float, count, slots, size);
        test_attention<uint8_t, int8_t>(simd().attend_int8, count, slots, size);
      }
    }
  }
  test_screen();
  for (size_t count : {9, 10, 11, 12})  // every height of a tile
    test_attention<float, float>(simd().attend_float, count, 18, 24);
  test_attention<uint8_t, int8_t>(simd().attend_int8, 4, 300, 16);  // more slots than 255ths
  std::puts(instruction_set()->name);
}
