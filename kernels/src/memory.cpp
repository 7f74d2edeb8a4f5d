// The encoder's keys and values, as the decoder's attention reads them.
#include "operators.h"
#include "team.h"

namespace seqport::kernels {
namespace {

constexpr size_t kPartTokens = 32;  // fewer are not worth another thread

}  // namespace

void Int8Memory::compute(Ort::KernelContext& context) const {
  const Tensor<float> keys(context, 0), values(context, 1);
  check(keys.shape.size() == 3 && values.shape == keys.shape, "keys and values must be alike");
  check(heads > 0 && keys[2] % heads == 0, "the heads do not divide the keys");
  const size_t length = keys[1], width = keys[2], size = width / heads;
  const Shape shape{keys.shape[0], heads, keys.shape[1], int64_t(size)};
  auto* key_bytes = output<uint8_t>(context, 0, shape);
  auto* value_bytes = reinterpret_cast<uint8_t*>(output<int8_t>(context, 1, shape));
  in_parallel(keys[0] * length, kPartTokens, [&](size_t first, size_t last) {
    for (size_t token = first; token < last; ++token) {
      for (int64_t head = 0; head < heads; ++head) {
        const size_t from = token * width + head * size;
        const size_t to = ((token / length * heads + head) * length + token % length) * size;
        simd().quantize_to_bytes(keys.data + from, size, /*is_signed=*/false, key_bytes + to);
        simd().quantize_to_bytes(values.data + from, size, /*is_signed=*/true, value_bytes + to);
      }
    }
  });
}

}  // namespace seqport::kernels
