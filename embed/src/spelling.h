// What a model's vocabulary cannot spell.
#pragma once

#include <mutex>

#include "pattern.h"
#include "tokenizer.h"

namespace seqport {

class Spelling {
 public:
  Spelling(const Tokenizer& tokenizer, const Vocabulary& vocabulary)
      : tokenizer_(tokenizer), vocabulary_(vocabulary) {}

  std::vector<Span> lost_words(std::string_view mask) const;
  // Gives the model a plain quote or dash in place of one that it lacks.
  std::string respelled(const std::string& character) const;

 private:
  bool has_lost_character(std::string_view text) const;
  bool loses(const std::string& text) const;

  const Tokenizer& tokenizer_;
  const Vocabulary& vocabulary_;
  mutable std::unordered_map<std::string, bool> is_lost_;  // by character
  mutable std::mutex mutex_;
};

}  // namespace seqport
