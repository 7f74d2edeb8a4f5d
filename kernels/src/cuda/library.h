// One of NVIDIA's libraries, loaded at run time, so that building needs no CUDA toolkit.
#pragma once

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include <stdexcept>
#include <string>

namespace seqport::kernels::cuda {

#ifdef _WIN32  // the libraries are named as on Linux, so stock operators run here
constexpr int RTLD_NOW = 0;
inline void* dlopen(const char*, int) { throw std::runtime_error("they are for Linux only"); }
inline void* dlsym(void*, const char*) { return nullptr; }
#endif

// Each of its functions returns a status, which is zero on success.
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

}  // namespace seqport::kernels::cuda
