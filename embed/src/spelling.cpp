#include "spelling.h"

#include "error.h"
#include "rules.h"
#include "text.h"

namespace seqport {

std::vector<Span> Spelling::lost_words(std::string_view mask) const {
  const bool by_words = vocabulary_.kind == "words";
  std::vector<Span> lost;
  if (!by_words && !has_lost_character(mask)) return lost;
  for (const Match& word : pattern(by_words ? "spacedWord" : "word").all(mask)) {
    const bool is_doubtful = by_words || (!word.groups[0] && has_lost_character(word.of(mask)));
    if (is_doubtful && loses(std::string(word.of(mask)))) lost.push_back(word);
  }
  return lost;
}

std::string Spelling::respelled(const std::string& character) const {
  if (!has_lost_character(character)) return character;
  return rules().at("lookalikes").at(character);
}

bool Spelling::has_lost_character(std::string_view text) const {
  const std::lock_guard lock(mutex_);
  for (size_t at = 0; at < text.size();) {
    const std::string character(first_character(text.substr(at)));
    auto known = is_lost_.find(character);
    if (known == is_lost_.end()) known = is_lost_.emplace(character, loses(character)).first;
    if (known->second) return true;
    at += character.size();
  }
  return false;
}

// Whether the model would read less than `text` says, or something else.
bool Spelling::loses(const std::string& text) const {
  if (pattern("neverLost").is_in(text)) return false;
  Ids ids;
  try {
    ids = tokenizer_.encode(text);
  } catch (const Error&) {  // a word list without an unknown id
    return true;
  }
  const std::string read =
      tokenizer_.decode(ids, /*keep_special_tokens=*/false, /*mark_unknown=*/false);
  for (const Match& form : pattern("meaningfulForm").all(text)) {
    if (read.find(form.of(text)) == read.npos) return true;
  }
  return contains(ids, vocabulary_.unknown_id.value_or(-1)) || without_leading_space(read).empty();
}

}  // namespace seqport
