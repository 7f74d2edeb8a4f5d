#include "tokenizer.h"

#include <charconv>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "error.h"

namespace seqport {

std::string with_plain_spaces(std::string text) {
  for (const std::string space :
       {"\x1c",   "\x1d",   "\x1e",   "\x1f",   "\xc2\x85", "\u00a0", "\u1680", "\u2000",
        "\u2001", "\u2002", "\u2003", "\u2004", "\u2005",   "\u2006", "\u2007", "\u2008",
        "\u2009", "\u200a", "\u2028", "\u2029", "\u202f",   "\u205f", "\u3000"}) {
    for (size_t at = 0; (at = text.find(space, at)) != text.npos;)
      text.replace(at, space.size(), space.size(), ' ');
  }
  return text;
}

Tokenizer::Tokenizer(const Manifest& manifest, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), by_pieces_(vocabulary.kind == "sentencepiece") {
  if (vocabulary.kind == "ids" || !readable()) return;
  const std::string name = vocabulary.file.value_or("its vocabulary"), file = manifest.path(name);
  const std::string content(manifest.read(name));
  if (!by_pieces_) {
    require(vocabulary.kind == "words", SEQPORT_BAD_BUNDLE,
            file + ": an unknown kind of vocabulary");
    std::istringstream lines(content);
    for (std::string word; std::getline(lines, word);) entries_.push_back(word);
  } else {
    require(pieces_.LoadFromSerializedProto(content).ok(), SEQPORT_BAD_BUNDLE,
            file + ": not a SentencePiece model");
    for (int id = 0; id < pieces_.GetPieceSize(); ++id) entries_.push_back(pieces_.IdToPiece(id));
  }
  if (vocabulary.pieces) {
    const auto table = manifest.read(*vocabulary.pieces);
    blaming(*vocabulary.pieces, SEQPORT_BAD_BUNDLE,
            [&] { nlohmann::json::parse(table).get_to(entries_); });
  }
  for (size_t id = 0; id < entries_.size(); ++id) ids_[entries_[id]] = id;
  for (int64_t id : vocabulary.control_ids) {
    if (size_t(id) < entries_.size()) ids_.erase(entries_[id]);
  }
}

Ids Tokenizer::encode(const std::string& text) const {
  std::vector<std::string> parts;
  if (by_pieces_) {
    require(pieces_.Encode(text, &parts).ok(), SEQPORT_FAILED, "SentencePiece failed");
  } else {
    std::istringstream words(with_plain_spaces(text));
    parts.assign(std::istream_iterator<std::string>(words), {});
  }
  Ids ids;
  for (const auto& part : parts) ids.push_back(id_of(part));
  return ids;
}

int64_t Tokenizer::id_of(const std::string& entry) const {
  if (vocabulary_.kind == "ids") {
    int64_t id = 0;
    const auto [end, error] = std::from_chars(entry.data(), entry.data() + entry.size(), id);
    require(error == std::errc() && !*end, SEQPORT_INVALID_ARGUMENT,
            "this bundle has no vocabulary, so it takes ids: 3 7 1");
    return id;
  }
  if (const auto found = ids_.find(entry); found != ids_.end()) return found->second;
  require(vocabulary_.unknown_id.has_value(), SEQPORT_INVALID_ARGUMENT,
          "a word is not in the vocabulary, which has no unknown id");
  return *vocabulary_.unknown_id;
}

bool Tokenizer::is_silent(int64_t id) const {
  return size_t(id) >= entries_.size() || contains(vocabulary_.control_ids, id) ||
         (by_pieces_ && id == vocabulary_.unknown_id);
}

std::string Tokenizer::decode(const Ids& ids) const {
  std::vector<std::string> parts;
  for (int64_t id : ids) {
    if (vocabulary_.kind == "ids") parts.push_back(std::to_string(id));
    if (!is_silent(id)) parts.push_back(entries_[id]);
  }
  std::string text;
  if (!by_pieces_) {
    for (const auto& part : parts) text += (&part == &parts[0] ? "" : " ") + part;
    return text;
  }
  require(pieces_.Decode(parts, &text).ok(), SEQPORT_FAILED, "SentencePiece failed");
  if (vocabulary_.pieces) {  // a piece of the other language's model keeps its word mark
    const std::string mark = "\xe2\x96\x81";
    for (size_t at = 0; (at = text.find(mark, at)) != text.npos;)
      text.replace(at, mark.size(), " ");
    text.erase(text.find_last_not_of(' ') + 1).erase(0, text.find_first_not_of(' '));
  }
  return text;
}

}  // namespace seqport
