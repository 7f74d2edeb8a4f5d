// The fused operators. Their bodies in export/int8/functions.py say what each must compute.
#pragma once

#include "simd.h"
#include "tensors.h"

namespace seqport::kernels {

// What Linear and Rank share, as their first six inputs: x, weight, scales, bias, gain and shift.
class Projection {
 protected:
  // The weight lies in panels, or else as [columns, depth].
  explicit Projection(Ort::ConstKernelInfo info, bool is_row_major = false);

  // Rounds the rows of x that `mask` keeps. The result lives in the caller's scratch space.
  Product prepare(const Ort::KernelContext& context, const Tensor<float>& x,
                  const bool* mask) const;

  Quantization how_;  // without the gain and the shift, which come with each call
  size_t inputs_;     // the width of x
  size_t columns_;

 private:
  bool allows_seven_bits_ = false;
  std::vector<int32_t> offsets_;
  std::vector<float> scales_, bias_;
};

struct Linear : Projection {
  explicit Linear(Ort::ConstKernelInfo info) : Projection(info) {}
  void compute(Ort::KernelContext& context) const;
};

struct Rank : Projection {
  explicit Rank(Ort::ConstKernelInfo info);
  void compute(Ort::KernelContext& context) const;
  bool has_screen;
  float cap;
};

struct FloatAttention {
  explicit FloatAttention(Ort::ConstKernelInfo info)
      : heads(info.GetAttribute<int64_t>("heads")), cap(cap_of(info)) {}
  void compute(Ort::KernelContext& context) const;
  int64_t heads;
  float cap;
};

struct Int8Attention {
  explicit Int8Attention(Ort::ConstKernelInfo info) : cap(cap_of(info)) {}
  void compute(Ort::KernelContext& context) const;
  float cap;
};

// Quantizes the encoder's keys and values, and lays them out by head.
struct Int8Memory {
  explicit Int8Memory(Ort::ConstKernelInfo info) : heads(info.GetAttribute<int64_t>("heads")) {}
  void compute(Ort::KernelContext& context) const;
  int64_t heads;
};

}  // namespace seqport::kernels
