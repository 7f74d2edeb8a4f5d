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

void test_rows(size_t width) {
  const auto row = draw<float>(width, -3, 5), gain = draw<float>(width, 1, 2);
  std::vector<float> space(width);
  std::vector<uint8_t> quantized(width);
  const Quantization how{Norm::layer, 0.1f, Rounding::rows, gain.data(), nullptr, width};
  const float step = simd().quantize_row(how, row.data(), space.data(), quantized.data());
  const double mean = std::accumulate(row.begin(), row.end(), 0.0) / width;
  double variance = 0.1, sum = 0;
  for (float x : row) variance += (x - mean) * (x - mean) / width, sum += std::exp(x);
  for (size_t i = 0; i < width; ++i) {
    const double normed = (row[i] - mean) / std::sqrt(variance) * gain[i];
    expect_near((quantized[i] - 128) * step, normed, 0.501 * step + 1e-6, "quantize_row");
  }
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
  for (size_t count : {9, 10, 11, 12})  // every height of a tile
    test_attention<float, float>(simd().attend_float, count, 18, 24);
  test_attention<uint8_t, int8_t>(simd().attend_int8, 4, 300, 16);  // more slots than 255ths
  std::puts(instruction_set()->name);
}
