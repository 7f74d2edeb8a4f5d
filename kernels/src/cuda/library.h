// One of NVIDIA's libraries, loaded at run time, so that building needs no CUDA toolkit.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace seqport::kernels::cuda {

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
