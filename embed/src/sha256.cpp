// SHA-256 as FIPS 180-4 defines it, so that embedding needs no cryptography library.
#include "sha256.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

namespace seqport {
namespace {

using Digest = std::array<uint32_t, 8>;

// The first 32 bits of the fractions of the first primes' roots.
template <size_t count>
std::array<uint32_t, count> fractions(double (*root)(double)) {
  std::array<uint32_t, count> words{};
  for (size_t found = 0, n = 2; found < count; ++n) {
    size_t divisor = 2;
    while (n % divisor) ++divisor;
    if (divisor == n) words[found++] = uint32_t(uint64_t(std::ldexp(root(double(n)), 32)));
  }
  return words;
}

uint32_t turn(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

void absorb(Digest& digest, const unsigned char* block) {
  static const auto constants = fractions<64>(std::cbrt);
  uint32_t w[64];
  for (int i = 0; i < 16; ++i, block += 4) {
    w[i] = uint32_t(block[0]) << 24 | block[1] << 16 | block[2] << 8 | block[3];
  }
  for (int i = 16; i < 64; ++i) {
    const uint32_t x = w[i - 15], y = w[i - 2];
    w[i] = w[i - 16] + (turn(x, 7) ^ turn(x, 18) ^ x >> 3) + w[i - 7] +
           (turn(y, 17) ^ turn(y, 19) ^ y >> 10);
  }
  auto [a, b, c, d, e, f, g, h] = digest;
  for (int i = 0; i < 64; ++i) {
    const uint32_t s =
        h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + constants[i] + w[i];
    const uint32_t t = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + s, d = c, c = b, b = a, a = s + t;
  }
  const Digest added{a, b, c, d, e, f, g, h};
  std::transform(digest.begin(), digest.end(), added.begin(), digest.begin(), std::plus<>());
}

}  // namespace

std::string sha256(std::string_view bytes) {
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  const uint64_t size = bytes.size(), whole = size - size % 64;
  std::vector<unsigned char> last(data + whole, data + size);
  last.push_back(0x80);
  while (last.size() % 64 != 56) last.push_back(0);
  for (int shift = 56; shift >= 0; shift -= 8) last.push_back(uint8_t(8 * size >> shift));
  Digest digest = fractions<8>(std::sqrt);
  for (size_t at = 0; at < whole; at += 64) absorb(digest, data + at);
  for (size_t at = 0; at < last.size(); at += 64) absorb(digest, &last[at]);
  std::string hex;
  for (uint32_t word : digest) {
    for (int shift = 28; shift >= 0; shift -= 4) hex += "0123456789abcdef"[word >> shift & 15];
  }
  return hex;
}

}  // namespace seqport
