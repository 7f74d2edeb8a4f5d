// An operator's inputs, checked. A graph comes from a file, so nothing in it is trusted.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace seqport::kernels {

using Shape = std::vector<int64_t>;
using Type = ONNXTensorElementDataType;
template <typename T>
constexpr Type kType = Ort::TypeToTensorType<T>::type;

inline void check(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

// Version 1 of the operators lacks some attributes.
template <typename T>
T attribute_or(Ort::ConstKernelInfo info, const char* name, T absent) {
  try {
    return info.GetAttribute<T>(name);
  } catch (const Ort::Exception&) {
    return absent;
  }
}

// With a cap above 0, a score or a logit x becomes cap * tanh(x / cap).
inline float cap_of(Ort::ConstKernelInfo info) {
  const float cap = attribute_or(info, "cap", 0.f);
  check(cap >= 0, "a cap cannot be negative");
  return cap;
}

// ONNX Runtime has checked the element type against the operator's signature.
template <typename T>
struct Tensor {
  Tensor() = default;
  explicit Tensor(Ort::ConstValue value) {
    if (!value) return;
    shape = value.GetTensorTypeAndShapeInfo().GetShape();
    data = value.GetTensorData<T>();
    size = 1;
    for (int64_t axis : shape) size *= axis;
    is_given = true;
  }
  Tensor(const Ort::KernelContext& context, size_t index)
      : Tensor(index < context.GetInputCount() ? context.GetInput(index) : Ort::ConstValue()) {}

  size_t operator[](size_t axis) const { return shape[axis]; }
  bool is_absent_or(size_t count) const { return !is_given || size == count; }

  const T* data = nullptr;
  Shape shape;
  size_t size = 0;
  bool is_given = false;
};

template <typename T>
T* output(Ort::KernelContext& context, size_t index, const Shape& shape) {
  auto value = context.GetOutput(index, shape);
  check(value, "an output is missing");
  return value.GetTensorMutableData<T>();
}

}  // namespace seqport::kernels
