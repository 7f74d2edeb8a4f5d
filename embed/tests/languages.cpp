// languages BUNDLE: reads a JSON list of [source_lang, target_lang, text], and prints what the
// codec makes of each, or its error's message.
#include <iostream>
#include <nlohmann/json.hpp>

#include "codec.h"
#include "error.h"

using namespace seqport;
using nlohmann::json;

template <typename T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

json answer(const Codec& codec, const json& call) {
  const auto language = [](const json& code) {
    return code.is_null() ? Language() : code.get<std::string>();
  };
  Plan plan = codec.manifest.usual;
  codec.manifest.set_languages(plan, language(call[0]), language(call[1]));
  const std::string whole = call[2];
  const auto [tag, text] = codec.split_tag(whole);
  return {{"source_lang", or_null(plan.source_lang)},
          {"target_lang", or_null(codec.target_of(tag, plan))},
          {"source_ids", codec.encode(tag, text, plan)},
          {"start", plan.start},
          {"forced_first_id", or_null(plan.forced_first_id)}};
}

int main(int, char** arguments) {
  const Manifest manifest(arguments[1], /*checksums=*/false);
  const Codec codec(manifest);
  json answers = json::array();
  for (const json& call : json::parse(std::cin)) {
    try {
      answers.push_back(answer(codec, call));
    } catch (const Error& error) {
      answers.push_back(error.what());
    }
  }
  std::cout << answers << '\n';
}
