// What a bundle runs on, in the words that its manifest uses. See docs/bundle.md.
#pragma once

#include <optional>
#include <string>
#include <tuple>

namespace seqport {

struct Platform {
  std::string device, hardware;        // `hardware` is empty if it is not known
  std::optional<std::string> kernels;  // their instruction set and build
  std::string onnxruntime;

  bool operator==(const Platform& other) const {
    return std::tie(device, hardware, kernels, onnxruntime) ==
           std::tie(other.device, other.hardware, other.kernels, other.onnxruntime);
  }
};

// The processor's vector instruction sets, as Linux names them, sorted and between spaces.
std::string instruction_sets();

}  // namespace seqport
