#include "cuda/module.h"

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include "cuda/library.h"
#include "cuda_source.h"

namespace seqport::kernels::cuda {
namespace {

constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;  // the driver's attributes
constexpr int kHopper = 90;

const Library& driver() {
  static const Library library("libcuda.so.1");
  return library;
}

// Machine code, since a driver may be too old to read the PTX of a newer NVRTC.
std::string compile(int capability) {
  const Library nvrtc("libnvrtc.so.13");
  const std::string architecture = "--gpu-architecture=sm_" + std::to_string(capability);
  const char* options[] = {architecture.c_str(), "--std=c++17"};
  void* program = nullptr;
  size_t size = 0;
  nvrtc.call("nvrtcCreateProgram", &program, kDeviceCode, "seqport.cu", 0, nullptr, nullptr);
  nvrtc.call("nvrtcCompileProgram", program, 2, options);
  nvrtc.call("nvrtcGetCUBINSize", program, &size);
  std::string code(size, '\0');
  nvrtc.call("nvrtcGetCUBIN", program, code.data());
  nvrtc.call("nvrtcDestroyProgram", &program);
  return code;
}

struct Module {
  void* library;  // never unloaded
  int capability;
};

Module load_module(int gpu) {
  int device = 0, major = 0, minor = 0;
  driver().call("cuInit", 0u);
  driver().call("cuDeviceGet", &device, gpu);
  driver().call("cuDeviceGetAttribute", &major, kCapabilityMajor, device);
  driver().call("cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
  Module module{nullptr, 10 * major + minor};
  const std::string code = compile(module.capability);
  driver().call("cuLibraryLoadData", &module.library, code.data(), nullptr, nullptr, 0u, nullptr,
                nullptr, 0u);
  return module;
}

Module module_of(int gpu) {
  static std::mutex mutex;
  static auto& modules = *new std::map<int, Module>;  // sessions may outlive static destructors
  const std::lock_guard lock(mutex);
  if (!modules.count(gpu)) modules[gpu] = load_module(gpu);
  return modules[gpu];
}

// The driver's CUlaunchAttribute for a programmatic dependent launch, and its CUlaunchConfig.
struct EarlyStart {
  int id = 6;
  alignas(8) int is_allowed[16] = {1};
};

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  EarlyStart* attributes;
  unsigned attribute_count;
};

}  // namespace

void load_kernels(int gpu) { module_of(gpu); }

void launch(const char* kernel, size_t blocks, int threads, void* stream, void* arguments) {
  if (blocks == 0) return;
  if (blocks >> 31) throw std::invalid_argument("the batch is too large for one CUDA launch");
  int gpu = 0;
  void* handle = nullptr;
  driver().call("cuCtxGetDevice", &gpu);
  const Module module = module_of(gpu);
  driver().call("cuLibraryGetKernel", &handle, module.library, kernel);
  EarlyStart early;
  const LaunchConfig config{
      {unsigned(blocks), 1, 1},    {unsigned(threads), 1, 1}, 0, stream, &early,
      module.capability >= kHopper};
  driver().call("cuLaunchKernelEx", &config, handle, &arguments, nullptr);
}

void copy(void* to, const void* from, size_t bytes, void* stream) {
  driver().call("cuMemcpyDtoDAsync_v2", to, from, bytes, stream);
}

}  // namespace seqport::kernels::cuda
