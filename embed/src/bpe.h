// GPT-2's byte-level BPE, as BART has it. Entries are held as the bytes that they stand for.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <unordered_map>
#include <vector>

namespace seqport {

class ByteLevelBpe {
 public:
  // Whether a tokenizer.json is of this kind, with nothing more to it.
  static bool describes(const nlohmann::json& definition);

  // Also fills `entries` by id, up to `size`.
  ByteLevelBpe(const nlohmann::json& definition, size_t size, std::vector<std::string>& entries);

  std::vector<std::string> split(std::string_view text) const;

 private:
  void merge(std::string_view word, std::vector<std::string>& parts) const;

  std::unordered_map<std::string, size_t>
      ranks_;  // of merges, by the left part's length and both parts
};

}  // namespace seqport
