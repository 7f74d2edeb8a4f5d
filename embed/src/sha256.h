#pragma once

#include <filesystem>
#include <string>

namespace seqport {

// In lower-case hexadecimal.
std::string sha256(const std::filesystem::path& file);

}  // namespace seqport
