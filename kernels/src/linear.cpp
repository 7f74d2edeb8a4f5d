#include <algorithm>
#include <numeric>

#include "operators.h"
#include "team.h"

namespace seqport::kernels {
namespace {

constexpr size_t kMostInputs = 1 << 16;     // a 32-bit sum holds this many products
constexpr size_t kRowBlockBytes = 1 << 18;  // of rounded rows, which stay in the second-level cache
constexpr size_t kPartWork = 1 << 16;       // products; less is not worth another thread

template <typename T>
Tensor<T> constant(Ort::ConstKernelInfo info, size_t index) {
  int is_constant = 0;
  return Tensor<T>(info.GetTensorConstantInput(index, &is_constant));
}

template <typename Choice>
Choice choice(Ort::ConstKernelInfo info, const char* name, std::vector<std::string> choices) {
  const auto found =
      std::find(choices.begin(), choices.end(), attribute_or(info, name, choices[0]));
  check(found != choices.end(), "an unknown kind of activation, norm or rounding");
  return static_cast<Choice>(found - choices.begin());
}

Quantization quantization_of(Ort::ConstKernelInfo info) {
  Quantization how{};
  how.activation =
      choice<Activation>(info, "activation", {"none", "relu", "gelu", "gelu_tanh", "silu"});
  how.is_gated = attribute_or<int64_t>(info, "gated", 0);
  how.norm = choice<Norm>(info, "norm", {"none", "rms", "layer"});
  how.epsilon = info.GetAttribute<float>("epsilon");
  const size_t rotation = attribute_or<int64_t>(info, "rotation", 0);
  check(rotation == 0 || rotation == kRotation, "a rotation must be of 64 inputs");
  how.is_rotated = rotation;
  how.rounding =
      choice<Rounding>(info, "rounding", {"fixed", "rows", "positive", "split", "seven_bit"});
  how.width = info.GetAttribute<int64_t>("inputs");
  check(how.width > 0 && how.width <= kMostInputs, "there must be from 1 to 65,536 inputs");
  how.depth = round_up(how.width, how.is_rotated ? kRotation : kQuad);
  return how;
}

}  // namespace

Projection::Projection(Ort::ConstKernelInfo info, bool is_row_major)
    : how_(quantization_of(info)), inputs_(how_.width * (how_.is_gated ? 2 : 1)) {
  const auto weight = constant<int8_t>(info, 1);
  const auto scales = constant<float>(info, 2);
  columns_ = scales.size;
  check(columns_ > 0, "the weights must be constants");
  const size_t depth = how_.depth, padded = round_up(columns_, kColumnBlock);
  const Shape panels{int64_t(padded / kPanelColumns), int64_t(depth / kQuad), kPanelColumns, kQuad};
  const Shape matrix{int64_t(columns_), int64_t(depth)};
  check(weight.shape == (is_row_major ? matrix : panels),
        "the weight's panels do not fit its inputs and scales");
  scales_.assign(scales.data, scales.data + columns_);
  if (info.GetInputCount() > 3 && !info.GetInputName(3).empty()) {
    const auto bias = constant<float>(info, 3);
    check(bias.size == columns_, "the bias must be a constant, with a value for each column");
    bias_.assign(bias.data, bias.data + columns_);
  }
  scales_.resize(padded), bias_.resize(padded), offsets_.resize(padded);
  if (is_row_major) return;
  allows_seven_bits_ = how_.rounding != Rounding::positive && simd().most_clipped > 0 &&
                       depth % (kSevenBitLines * kQuad) == 0;
  for (size_t column = 0; column < padded; column += kPanelColumns) {
    const Headroom room = simd().sum_panel(weight.data + column * depth, depth, &offsets_[column]);
    check(room.in_any_method, "two neighbouring weights add up to more than 128");
    allows_seven_bits_ &= room.with_seven_bits;
  }
  for (int32_t& offset : offsets_) offset *= how_.rounding == Rounding::positive ? 0 : -128;
}

Product Projection::prepare(const Ort::KernelContext& context, const Tensor<float>& x,
                            const bool* mask) const {
  const Tensor<float> gain(context, 4), shift(context, 5);
  check(gain.is_absent_or(how_.width) && shift.is_absent_or(how_.width),
        "gain and shift must fit x");
  const size_t depth = how_.depth, all = x.size / inputs_;
  check(all <= UINT32_MAX, "x has too many rows");
  const size_t parts = how_.rounding == Rounding::split ? 2 : 1;
  auto* places = scratch<uint32_t, Projection>(all * parts);
  size_t count = 0;
  for (size_t row = 0; row < all * parts; ++row) {
    if (!mask || mask[row / parts]) places[count++] = row / parts;
  }
  const bool may_be_sparse =
      how_.rounding == Rounding::positive && count <= simd().most_sparse_rows;
  auto *quantized = scratch<uint8_t, Projection>(2 * count * depth),
       *clipped = quantized + count * depth;
  auto* row_scales = scratch<float, Projection>(count);
  auto* quads = scratch<Quad, Projection>(count * quad_room(depth));
  auto* listed = scratch<uint32_t, Quad>(count);
  Quantization how = how_;
  how.gain = gain.data, how.shift = shift.data;
  in_parallel(count / parts, 8, [&](size_t first, size_t last) {
    auto* space = scratch<float, Quantization>(depth);
    for (size_t row = first * parts; row < last * parts; ++row) {
      uint8_t* own = quantized + row * depth;
      row_scales[row] = row % parts
                            ? row_scales[row - 1] / kRemainderRange
                            : simd().quantize_row(how, x.data + places[row] * inputs_, space, own);
      Quad* list = quads + row * quad_room(depth);
      listed[row] = may_be_sparse ? simd().list_sparse(own, depth, list)
                    : allows_seven_bits_
                        ? simd().list_clipped(own, depth, list, clipped + row * depth)
                        : 0;
    }
  });
  const float share = std::accumulate(listed, listed + count, 0.f) / (count * depth / kQuad + 1);
  Product product{};
  product.method = may_be_sparse && share < simd().most_sparse         ? Method::sparse
                   : allows_seven_bits_ && share < simd().most_clipped ? Method::seven_bit
                                                                       : Method::dense;
  product.rows = product.method == Method::seven_bit ? clipped : quantized;
  product.row_scales = row_scales, product.quads = quads, product.listed = listed,
  product.places = places;
  product.count = count, product.depth = depth, product.columns = product.stride = columns_;
  product.panels = context.GetInput(1).GetTensorData<int8_t>();
  product.offsets = offsets_.data(), product.scales = scales_.data(), product.bias = bias_.data();
  return product;
}

void Linear::compute(Ort::KernelContext& context) const {
  const Tensor<float> x(context, 0), residual(context, 6);
  const Tensor<bool> mask(context, 7);
  check(!x.shape.empty() && size_t(x.shape.back()) == inputs_, "x does not fit the weight");
  const size_t rows = x.size / inputs_;
  check(residual.is_absent_or(rows * columns_), "the residual does not fit the output");
  check(mask.is_absent_or(rows), "the mask does not fit x");
  Shape shape = x.shape;
  shape.back() = columns_;
  float* y = output<float>(context, 0, shape);
  for (size_t row = 0; row < mask.size; ++row) {
    if (!mask.data[row]) std::fill_n(y + row * columns_, columns_, 0.f);
  }
  Product all = prepare(context, x, mask.data);
  if (!all.count) return;
  all.residual = residual.data;
  if (how_.rounding == Rounding::split) {  // a row's two parts are added to the output in turn
    for (size_t row = 0; row < all.count; row += 2) {
      const size_t at = all.places[row] * columns_;
      std::copy_n(all.bias, columns_, y + at);
      if (residual.data)
        std::transform(y + at, y + at + columns_, residual.data + at, y + at, std::plus());
    }
    all.residual = y;
    const size_t padded = round_up(columns_, kColumnBlock);
    all.bias = std::fill_n(scratch<float, Linear>(padded), padded, 0.f) - padded;
  }
  const size_t blocks = (all.count * all.depth + kRowBlockBytes - 1) / kRowBlockBytes,
               block = (all.count + blocks - 1) / blocks,
               grain = kPartWork / (kColumnBlock * all.depth * all.count);
  const size_t column_blocks = round_up(columns_, kColumnBlock) / kColumnBlock;
  in_parallel(column_blocks, grain, [&](size_t first, size_t last) {
    first *= kColumnBlock;
    for (size_t row = 0; row < all.count; row += block) {
      Product part = all;
      part.rows += row * all.depth, part.row_scales += row, part.places += row;
      part.quads += row * quad_room(all.depth), part.listed += row;
      part.count = std::min(block, all.count - row);
      part.output = y + first;
      part.residual = all.residual ? all.residual + first : nullptr;
      simd().multiply(part, first, std::min(last * kColumnBlock, columns_));
    }
  });
}

}  // namespace seqport::kernels
