#include "cuda.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "error.h"

namespace seqport {
namespace {

constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;  // the driver's attributes

void* open_driver() { return dlopen("libcuda.so.1", RTLD_NOW); }

// Returns 0 if the driver does not answer, which ONNX Runtime then reports.
template <typename... Arguments>
int ask(void* driver, const char* name, Arguments... arguments) {
  int answer = 0;
  const auto function = reinterpret_cast<int (*)(int*, Arguments...)>(dlsym(driver, name));
  return function && function(&answer, arguments...) == 0 ? answer : 0;
}

// ONNX Runtime would fail later, in 600 characters that name no cure.
void require_support(int gpu) {
  void* driver = open_driver();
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

void add_cuda(Ort::SessionOptions& options, int gpu, const std::string& version) {
  const auto providers = Ort::GetAvailableProviders();
  require(std::count(providers.begin(), providers.end(), "CUDAExecutionProvider"),
          SEQPORT_UNAVAILABLE,
          "cannot use CUDA: this ONNX Runtime is the CPU build; set SEQPORT_ONNXRUNTIME to a GPU "
          "build");
  int major = 0, minor = 0;
  std::sscanf(version.c_str(), "%d.%d", &major, &minor);
  require(major > 1 || minor >= 32, SEQPORT_UNAVAILABLE,
          "cannot use CUDA: ONNX Runtime " + version + " is too old for it; use 1.32 or later");
  blaming("cannot use CUDA", SEQPORT_UNAVAILABLE, [&] {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"device_id", std::to_string(gpu)},
                 {"use_tf32", "0"},
                 {"sdpa_kernel", "19"}});  // every attention kernel but cuDNN's
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  });
  require_support(gpu);
}

std::string gpu_name(int gpu) {
  void* driver = open_driver();
  const auto get = reinterpret_cast<int (*)(char*, int, int)>(dlsym(driver, "cuDeviceGetName"));
  char name[256] = "";
  return get && get(name, sizeof name, ask(driver, "cuDeviceGet", gpu)) == 0 ? name : "";
}

}  // namespace seqport
