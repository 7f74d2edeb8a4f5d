#pragma once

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
