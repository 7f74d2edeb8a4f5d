#pragma once

#include <cstring>
#include <stdexcept>
#include <string>

#include "seqport.h"

namespace seqport {

struct Error : std::runtime_error {
  Error(seqport_status status, const std::string& message)
      : std::runtime_error(message), status(status) {}
  seqport_status status;
};

inline void require(bool holds, seqport_status status, const std::string& message) {
  if (!holds) throw Error(status, message);
}

// ONNX Runtime and CUDA tell of a lack of memory only in words.
inline bool is_out_of_memory(const std::exception& error) {
  for (const char* words : {"out of memory", "Failed to allocate", "Available memory of",
                            "ALLOC_FAILED", "bad_alloc"}) {
    if (std::strstr(error.what(), words)) return true;
  }
  return false;
}

// Blames `subject` for whatever another library throws.
template <typename Action>
auto blaming(const std::string& subject, seqport_status status, Action action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(status, subject + ": " + error.what());
  }
}

}  // namespace seqport
