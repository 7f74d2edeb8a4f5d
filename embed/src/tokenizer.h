// Text to ids and back. Text never yields a control id, and decoding never fails.
#pragma once

#include <sentencepiece_processor.h>

#include <unordered_map>

#include "bpe.h"
#include "manifest.h"

namespace seqport {

class Tokenizer {
 public:
  Tokenizer(const Manifest& manifest, const Vocabulary& vocabulary);

  bool readable() const {
    return bpe_ || (vocabulary_.kind != "tokenizers" && vocabulary_.kind != "moses");
  }
  Ids encode(const std::string& text) const;
  std::string decode(const Ids& ids, bool keep_special_tokens, bool mark_unknown) const;
  // The longest added token with which `text` begins, or null.
  const AddedToken* added_at(std::string_view text) const;

 private:
  void encode_plain(std::string_view text, Ids& ids) const;
  std::string join(const std::vector<std::string>& parts) const;
  bool is_silent(int64_t id) const;
  int64_t id_of(const std::string& entry) const;

  const Vocabulary vocabulary_;
  const bool by_pieces_;
  sentencepiece::SentencePieceProcessor pieces_;
  std::optional<ByteLevelBpe> bpe_;
  std::vector<std::string> entries_;  // by id
  std::unordered_map<std::string, int64_t> ids_;
  std::unordered_map<int64_t, const AddedToken*> added_;
  std::array<std::vector<const AddedToken*>, 256> added_by_first_byte_;
};

}  // namespace seqport
