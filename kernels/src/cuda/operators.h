// The fused CUDA operators. Their bodies in export/fp16/functions.py say what each must compute.
#pragma once

#include "tensors.h"

namespace seqport::kernels::cuda {

struct HalfAttention {
  explicit HalfAttention(Ort::ConstKernelInfo info)
      : heads(info.GetAttribute<int64_t>("heads")), cap(cap_of(info)) {}
  void compute(Ort::KernelContext& context) const;
  int64_t heads;
  float cap;
};

struct HalfLinear {
  explicit HalfLinear(Ort::ConstKernelInfo info);
  void compute(Ort::KernelContext& context) const;
};

struct HalfNorm {
  explicit HalfNorm(Ort::ConstKernelInfo info)
      : is_rms(info.GetAttribute<std::string>("norm") == "rms"),
        epsilon(info.GetAttribute<float>("epsilon")) {}
  void compute(Ort::KernelContext& context) const;
  bool is_rms;
  float epsilon;
};

struct HalfRank {
  explicit HalfRank(Ort::ConstKernelInfo) {}
  void compute(Ort::KernelContext& context) const;
};

}  // namespace seqport::kernels::cuda
