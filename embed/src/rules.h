// The text layer's rules, which Python, C and JavaScript all read from rules.json.
#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "pattern.h"

namespace seqport {

const nlohmann::ordered_json& rules();
size_t limit(const char* name);
char mask_of(const std::string& kind);
// A named pattern, which is compiled at its first use.
const Pattern& pattern(const std::string& name);
const Pattern& compiled_once(const std::string& source);
Pattern compiled(const nlohmann::ordered_json& source);
// `language` is a model's code, such as "de" or "deu_Latn". The words are in lower case.
const std::set<std::string>& abbreviations(const std::string& language);
// These change each letter by itself, as all three languages can. `lower` keeps the length.
std::string lower(std::string_view text);
std::string upper(std::string_view text);

struct Edit : Span {
  std::string replacement;
};

// The edits must not overlap.
std::string edited(std::string_view text, std::vector<Edit> edits);

}  // namespace seqport
