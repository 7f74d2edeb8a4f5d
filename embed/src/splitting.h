#pragma once

#include <string_view>
#include <vector>

namespace seqport {

// The parts of a text that a model should get, in order. White space and list markers lie between.
std::vector<std::string_view> split_sentences(std::string_view text);

}  // namespace seqport
