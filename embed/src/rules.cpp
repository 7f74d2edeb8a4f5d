#include "rules.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <sstream>

#include "lasting.h"
#include "text.h"

namespace seqport {
namespace {

using Json = nlohmann::ordered_json;

constexpr unsigned char kRules[] = {
#include "rules.inc"
};

// Joins a pattern's lines, drops its spaces, and puts in the patterns that it names.
std::string expanded(const Json& source) {
  static const auto& reference = lasting(Pattern("<([a-z][A-Za-z0-9]*)>"));
  std::string text;
  for (const Json& line : source) text += replaced(line.get<std::string>(), " ", "");
  std::vector<Edit> edits;
  for (const Match& match : reference.all(text)) {
    const std::string name(match.groups[0]->of(text));
    if (rules().at("masks").contains(name)) {
      edits.push_back({match, {mask_of(name)}});
    } else if (rules().at("characters").contains(name)) {
      edits.push_back({match, expanded(rules().at("characters").at(name))});
    } else {
      edits.push_back({match, "(?:" + expanded(rules().at("patterns").at(name)) + ")"});
    }
  }
  return edited(text, edits);
}

// Each kind of `make` has a cache of its own.
template <typename Make>
const auto& cached(const std::string& key, Make make) {
  static auto& cache = lasting(std::map<std::string, decltype(make())>());
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto found = cache.find(key);
  return (found != cache.end() ? found : cache.emplace(key, make()).first)->second;
}

}  // namespace

const Json& rules() {
  static const Json& parsed = lasting(Json::parse(kRules));
  return parsed;
}

size_t limit(const char* name) { return rules().at("limits").at(name); }

char mask_of(const std::string& kind) {
  return rules().at("masks").at(kind).get_ref<const std::string&>()[0];
}

const Pattern& pattern(const std::string& name) { return compiled_once("<" + name + ">"); }

const Pattern& compiled_once(const std::string& source) {
  return cached(source, [&] { return compiled(source); });
}

Pattern compiled(const Json& source) { return Pattern(expanded(source)); }

const std::set<std::string>& abbreviations(const std::string& language) {
  const std::string code = lower(language.substr(0, language.find_first_of("-_")));
  return cached(code, [&] {
    std::set<std::string> words;
    for (const auto& [codes, lines] : rules().at("abbreviations").items()) {
      if (("|" + codes + "|").find("|" + code + "|") == std::string::npos) continue;
      for (const Json& line : lines) {
        std::istringstream stream(line.get<std::string>());
        for (std::string word; stream >> word;) words.insert(word);
      }
    }
    return words;
  });
}

std::string lower(std::string_view text) { return pattern("capital").substituted(text, R"(\L$0)"); }

std::string upper(std::string_view text) {
  std::string plain(text);
  for (const auto& [letter, capital] : rules().at("upperCase").items())
    plain = replaced(plain, letter, capital.get<std::string>());
  return pattern("small").substituted(plain, R"(\U$0)");
}

std::string edited(std::string_view text, std::vector<Edit> edits) {
  std::sort(edits.begin(), edits.end(), [](const Edit& a, const Edit& b) {
    return std::tie(a.start, a.end) < std::tie(b.start, b.end);
  });
  std::string result;
  size_t at = 0;
  for (const Edit& edit : edits) {
    result.append(Span{at, edit.start}.of(text)).append(edit.replacement);
    at = edit.end;
  }
  return result.append(text.substr(at));
}

}  // namespace seqport
