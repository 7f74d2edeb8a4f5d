#pragma once

#include <utility>

namespace seqport {

// For a static. It is never destroyed, since submitted calls may still use it as the program exits.
template <typename T>
T& lasting(T value) {
  return *new T(std::move(value));
}

}  // namespace seqport
