#include "cuda/module.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

#include "cuda_source.h"

namespace seqport::kernels::cuda {
namespace {

constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;  // the driver's attributes

// The driver or NVRTC. Each of their functions returns a status, which is zero on success.
class Library {
 public:
  explicit Library(const char* file) : handle_(dlopen(file, RTLD_NOW)) {
    if (!handle_) throw std::runtime_error(std::string(file) + " is missing");
  }

  // The arguments must have exactly the types that the function declares.
  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    if (!function) throw std::runtime_error(std::string(name) + " is missing");
    if (const int status = function(arguments...))
      throw std::runtime_error(std::string(name) + " failed with error " + std::to_string(status));
  }

 private:
  void* handle_;
};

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

void* load_library(int gpu) {
  int device = 0, major = 0, minor = 0;
  driver().call("cuInit", 0u);
  driver().call("cuDeviceGet", &device, gpu);
  driver().call("cuDeviceGetAttribute", &major, kCapabilityMajor, device);
  driver().call("cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
  const std::string code = compile(10 * major + minor);
  void* library = nullptr;  // the code is copied, and never unloaded
  driver().call("cuLibraryLoadData", &library, code.data(), nullptr, nullptr, 0u, nullptr, nullptr,
                0u);
  return library;
}

void* library_of(int gpu) {
  static std::mutex mutex;
  static auto& libraries = *new std::map<int, void*>;  // sessions may outlive static destructors
  const std::lock_guard lock(mutex);
  void*& library = libraries[gpu];
  if (!library) library = load_library(gpu);
  return library;
}

}  // namespace

void load_kernels(int gpu) { library_of(gpu); }

void launch(const char* kernel, size_t blocks, int threads, void* stream, void* arguments) {
  if (blocks == 0) return;
  if (blocks >> 31) throw std::invalid_argument("the batch is too large for one CUDA launch");
  int gpu = 0;
  void* handle = nullptr;
  driver().call("cuCtxGetDevice", &gpu);
  driver().call("cuLibraryGetKernel", &handle, library_of(gpu), kernel);
  driver().call("cuLaunchKernel", handle, unsigned(blocks), 1u, 1u, unsigned(threads), 1u, 1u,
                /*shared bytes=*/0u, stream, &arguments, nullptr);
}

void copy(void* to, const void* from, size_t bytes, void* stream) {
  driver().call("cuMemcpyDtoDAsync_v2", to, from, bytes, stream);
}

}  // namespace seqport::kernels::cuda
