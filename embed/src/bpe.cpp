#include "bpe.h"

#include <utf8/checked.h>

#include <nlohmann/json.hpp>
#include <queue>

#include "lasting.h"
#include "pattern.h"

namespace seqport {
namespace {

// The file spells each byte as a printable character. The unprintable ones follow U+00FF in order.
std::string to_bytes(const std::string& spelled) {
  static const auto& unprintable = lasting([] {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) {
      if (byte <= ' ' || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad) bytes += char(byte);
    }
    return bytes;
  }());
  std::string bytes;
  for (auto at = spelled.begin(); at != spelled.end();) {
    const size_t point = utf8::next(at, spelled.end());
    if (point >= 256 + unprintable.size()) return spelled;  // an added token, spelled as it is
    bytes += point < 256 ? char(point) : unprintable[point - 256];
  }
  return bytes;
}

std::string key_of(size_t left, std::string_view both) {
  return std::to_string(left).append(" ").append(both);
}

}  // namespace

bool ByteLevelBpe::describes(const nlohmann::json& definition) {
  const auto is = [&](const char* path, const nlohmann::json& value) {
    const nlohmann::json::json_pointer pointer(path);
    return (definition.contains(pointer) ? definition[pointer] : nlohmann::json()) == value;
  };
  const auto is_off = [&](const char* path) {
    return is(path, nullptr) || is(path, false) || is(path, "");
  };
  for (const auto& token : definition.value("added_tokens", nlohmann::json::array())) {
    if (token.value("single_word", false)) return false;
  }
  return is("/model/type", "BPE") && is("/pre_tokenizer/type", "ByteLevel") &&
         is("/decoder/type", "ByteLevel") && !is("/pre_tokenizer/use_regex", false) &&
         is_off("/pre_tokenizer/add_prefix_space") && is_off("/normalizer") &&
         is_off("/model/continuing_subword_prefix") && is_off("/model/end_of_word_suffix") &&
         is_off("/model/ignore_merges") && is_off("/model/dropout");
}

ByteLevelBpe::ByteLevelBpe(const nlohmann::json& definition, size_t size,
                           std::vector<std::string>& entries) {
  const auto& model = definition.at("model");
  entries.resize(std::min(size, model.at("vocab").size()));
  for (const auto& [entry, id] : model.at("vocab").items()) {
    if (id < entries.size()) entries.at(id) = to_bytes(entry);
  }
  for (const auto& merge : model.at("merges")) {
    const std::string pair =
        merge.is_string() ? merge.get<std::string>()
                          : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>();
    const size_t gap = pair.find(' ');
    const std::string left = to_bytes(pair.substr(0, gap));
    ranks_.emplace(key_of(left.size(), left + to_bytes(pair.substr(gap + 1))), ranks_.size());
  }
}

std::vector<std::string> ByteLevelBpe::split(std::string_view text) const {
  static const auto& words = lasting(
      Pattern(R"('(?:[stmd]|re|ve|ll)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s+(?!\S)|\s++)"));
  std::vector<std::string> parts;
  for (auto word = words.find(text); word; word = words.find(text, end_of(*word, text)))
    merge(*word, parts);
  return parts;
}

// The best-ranked pair goes first, and the leftmost of those. A part is known by where it starts.
void ByteLevelBpe::merge(std::string_view word, std::vector<std::string>& parts) const {
  const size_t size = word.size(), gone = -1;
  std::vector<size_t> next(size), previous(size);
  for (size_t at = 0; at < size; ++at) next[at] = at + 1, previous[at] = at - 1;
  using Pair = std::array<size_t, 3>;  // its rank, start and end
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> pairs;
  const auto offer = [&](size_t start) {
    if (start >= size || next[start] >= size) return;
    const size_t end = next[next[start]];
    const auto found = ranks_.find(key_of(next[start] - start, word.substr(start, end - start)));
    if (found != ranks_.end()) pairs.push({found->second, start, end});
  };
  for (size_t at = 0; at < size; ++at) offer(at);
  while (!pairs.empty()) {
    const auto [rank, start, end] = pairs.top();
    pairs.pop();
    if (next[start] >= size || next[next[start]] != end) continue;  // one of its parts has grown
    next[next[start]] = gone;
    next[start] = end;
    if (end < size) previous[end] = start;
    offer(previous[start]);
    offer(start);
  }
  for (size_t at = 0; at < size; at = next[at]) parts.emplace_back(word.substr(at, next[at] - at));
}

}  // namespace seqport
