// Text to ids and back. Text never yields a control id, and decoding never fails.
#pragma once

#include <sentencepiece_processor.h>

#include <unordered_map>

#include "manifest.h"

namespace seqport {

// Turns the white space that is not ASCII's into spaces.
std::string with_plain_spaces(std::string text);

class Tokenizer {
 public:
  Tokenizer(const Manifest& manifest, const Vocabulary& vocabulary);

  bool readable() const { return vocabulary_.kind != "tokenizers"; }
  Ids encode(const std::string& text) const;
  std::string decode(const Ids& ids) const;

 private:
  bool is_silent(int64_t id) const;
  int64_t id_of(const std::string& entry) const;

  const Vocabulary vocabulary_;
  const bool by_pieces_;
  sentencepiece::SentencePieceProcessor pieces_;
  std::vector<std::string> entries_;  // by id
  std::unordered_map<std::string, int64_t> ids_;
};

}  // namespace seqport
