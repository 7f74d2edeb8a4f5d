#include "cuda.h"

#include <dlfcn.h>

#include <algorithm>
#include <string>

#include "error.h"

namespace seqport {
namespace {

constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;  // the driver's attributes

// Returns 0 if the driver does not answer, which ONNX Runtime then reports.
template <typename... Arguments>
int ask(void* driver, const char* name, Arguments... arguments) {
  int answer = 0;
  const auto function = reinterpret_cast<int (*)(int*, Arguments...)>(dlsym(driver, name));
  return function && function(&answer, arguments...) == 0 ? answer : 0;
}

// ONNX Runtime would fail later, in 600 characters that name no cure.
void require_cuda_13_support(int gpu) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  require(driver, SEQPORT_UNAVAILABLE,
          "cannot use CUDA: libcuda.so.1 is missing; install the NVIDIA driver");
  if (void* start = dlsym(driver, "cuInit")) reinterpret_cast<int (*)(unsigned)>(start)(0);
  const int supported = ask(driver, "cuDriverGetVersion") / 1000;
  require(supported == 0 || supported >= 13, SEQPORT_UNAVAILABLE,
          "cannot use CUDA: the NVIDIA driver is for CUDA " + std::to_string(supported) +
              ", and ONNX Runtime needs CUDA 13; update the driver, or use the CPU");
  const int card = ask(driver, "cuDeviceGet", gpu),
            major = ask(driver, "cuDeviceGetAttribute", kCapabilityMajor, card),
            minor = ask(driver, "cuDeviceGetAttribute", kCapabilityMinor, card);
  require(major == 0 || 10 * major + minor >= 75, SEQPORT_UNAVAILABLE,
          "cannot use CUDA: the GPU has compute capability " + std::to_string(major) + "." +
              std::to_string(minor) +
              ", which CUDA 13 dropped; use a Turing card or a later one, or the CPU");
}

}  // namespace

void add_cuda(Ort::SessionOptions& options, int gpu) {
  const auto providers = Ort::GetAvailableProviders();
  require(std::count(providers.begin(), providers.end(), "CUDAExecutionProvider"),
          SEQPORT_UNAVAILABLE,
          "cannot use CUDA: this ONNX Runtime is the CPU build; set SEQPORT_ONNXRUNTIME to a GPU "
          "build");
  blaming("cannot use CUDA", SEQPORT_UNAVAILABLE, [&] {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"device_id", std::to_string(gpu)},
                 {"use_tf32", "0"},
                 {"sdpa_kernel", "19"},  // every attention kernel but cuDNN's
                 {"enable_skip_layer_norm_strict_mode", "1"}});
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  });
  // The provider is loaded by now, and with it the CUDA that it was built for.
  if (dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD)) require_cuda_13_support(gpu);
}

}  // namespace seqport
