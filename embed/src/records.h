// Reading seqport's JSON files. A value of the wrong type throws, and the caller names the file.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace seqport {

using Ids = std::vector<int64_t>;

// Parses a file of one of seqport's formats, and refuses a newer version.
nlohmann::json parse_record(std::string_view content, const std::string& path, int version);

// Whether the key is there, and is not null.
bool has(const nlohmann::json& object, const char* key);
// These refuse a real number. The JSON library would convert even 1e300 to an integer.
int64_t integer_at(const nlohmann::json& object, const char* key);
Ids ids_at(const nlohmann::json& object, const char* key);
std::vector<Ids> id_lists_at(const nlohmann::json& object, const char* key);
std::optional<int64_t> optional_integer_at(const nlohmann::json& object, const char* key);
std::optional<std::string> optional_text_at(const nlohmann::json& object, const char* key);

}  // namespace seqport
