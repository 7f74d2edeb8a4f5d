#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

namespace seqport {

// Puts sessions on a GPU, or throws SEQPORT_UNAVAILABLE with the cause and its cure.
// `version` is ONNX Runtime's.
void add_cuda(Ort::SessionOptions& options, int gpu, const std::string& version);

// Such as "NVIDIA A10G".
std::string gpu_name(int gpu);

}  // namespace seqport
