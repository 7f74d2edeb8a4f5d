// A bundle's graphs, opened on one device.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "manifest.h"

namespace seqport {

using Type = ONNXTensorElementDataType;

class Graphs {
 public:
  // `gpu` is a CUDA device's number. The kernels are used if allowed, and if there are any for it.
  Graphs(const Manifest& manifest, std::optional<int> gpu, bool allow_kernels, int threads,
         int workers);

  // A tensor of the memory or the cache is [rows, lanes..., length, width].
  Ids state_shape(int64_t rows, int64_t length) const;
  // Zeros on the device.
  Ort::Value zeros(Type type, int64_t rows, int64_t length);
  // The first `rows` of `state`, with `length` slots. On a CPU, unset rows follow up to `room`.
  Ort::Value resized(Ort::Value& state, int64_t rows, int64_t room, int64_t length);
  Ort::Value first_rows(Ort::Value& state, int64_t rows) const;

  const bool on_gpu;
  const bool is_fused;  // on the CPU's kernels, which read only the slots that a row sees
  Platform platform;
  std::string kernels_failure;  // why the CUDA kernels did not load, if they were wanted
  Ort::MemoryInfo host{nullptr}, device{nullptr};
  Ort::Session encoder{nullptr}, decoder{nullptr};
  std::vector<std::string> memory_names, cache_names;
  std::vector<Type> types;  // of each; they have one size
  int64_t lanes = 1;
  int64_t width;      // of a slot of one lane
  size_t slot_bytes;  // likewise

 private:
  void use_kernels(Ort::SessionOptions& options, const std::string& instruction_set);
  void read_signature(const Manifest& manifest);
  Ort::Value allocate(Type type, int64_t rows, int64_t length);
  Ort::Value gather(Ort::Value& state, const Ids& indices, int64_t rows);

  Ort::Session rearranger_{nullptr};
  Ort::Allocator allocator_{nullptr};
  Ids shape_;
};

template <typename T>
Ort::Value tensor(const Graphs& graphs, std::vector<T>& values, const Ids& shape,
                  Type type = Ort::TypeToTensorType<T>::type) {
  return Ort::Value::CreateTensor(graphs.host, values.data(), values.size() * sizeof(T),
                                  shape.data(), shape.size(), type);
}

inline int64_t length_of(const Ort::Value& state) {
  return state.GetTensorTypeAndShapeInfo().GetShape().end()[-2];
}

}  // namespace seqport
