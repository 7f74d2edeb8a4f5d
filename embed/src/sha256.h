#pragma once

#include <string>
#include <string_view>

namespace seqport {

// In lower-case hexadecimal.
std::string sha256(std::string_view bytes);

}  // namespace seqport
