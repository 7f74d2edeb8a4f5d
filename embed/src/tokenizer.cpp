#include "tokenizer.h"

#include <charconv>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "error.h"
#include "rules.h"
#include "text.h"

namespace seqport {

namespace {

constexpr int64_t kFirstByteId = 3;

}  // namespace

Tokenizer::Tokenizer(const Manifest& manifest, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), by_pieces_(vocabulary.kind == "sentencepiece") {
  for (const AddedToken& token : vocabulary_.added_tokens) {
    added_[token.id] = &token;
    added_by_first_byte_[uint8_t(token.text[0])].push_back(&token);
  }
  if (vocabulary.kind == "bytes") {
    entries_.resize(kFirstByteId);
    for (int byte = 0; byte < 256; ++byte) entries_.emplace_back(1, char(byte));
    return;
  }
  if (vocabulary.kind == "ids" || vocabulary.kind == "moses") return;
  const std::string name = vocabulary.file.value_or("its vocabulary"), file = manifest.path(name);
  const std::string content(manifest.read(name));
  if (vocabulary.kind == "tokenizers") {
    blaming(file, SEQPORT_BAD_BUNDLE, [&] {
      const auto definition = nlohmann::json::parse(content);
      if (ByteLevelBpe::describes(definition)) bpe_.emplace(definition, vocabulary.size, entries_);
    });
  } else if (!by_pieces_) {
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
  Ids ids;
  std::string_view rest = text;
  bool strip_start = false;
  for (size_t at = 0; at <= rest.size(); ++at) {
    const AddedToken* token = added_at(rest.substr(at));
    if (!token && at < rest.size()) continue;
    auto plain = strip_start ? without_leading_space(rest.substr(0, at)) : rest.substr(0, at);
    if (token && token->lstrip) plain = without_trailing_space(plain);
    encode_plain(plain, ids);
    if (!token) break;
    if (vocabulary_.space_id && without_trailing_space(plain) != plain)
      ids.push_back(*vocabulary_.space_id);
    ids.push_back(token->id);
    rest.remove_prefix(at + token->text.size());
    strip_start = token->rstrip;
    at = -1;
  }
  return ids;
}

const AddedToken* Tokenizer::added_at(std::string_view text) const {
  const AddedToken* found = nullptr;
  if (text.empty()) return found;
  for (const AddedToken* token : added_by_first_byte_[uint8_t(text[0])]) {
    const size_t size = token->text.size();
    if (text.substr(0, size) == token->text && (!found || size > found->text.size())) found = token;
  }
  return found;
}

void Tokenizer::encode_plain(std::string_view text, Ids& ids) const {
  std::vector<std::string> parts;
  if (vocabulary_.kind == "bytes") {
    for (const uint8_t byte : text) ids.push_back(kFirstByteId + byte);
  } else if (bpe_) {
    parts = bpe_->split(text);
  } else if (by_pieces_) {
    require(pieces_.Encode(std::string(text), &parts).ok(), SEQPORT_FAILED, "SentencePiece failed");
  } else {
    std::istringstream words(with_plain_spaces(std::string(text)));
    parts.assign(std::istream_iterator<std::string>(words), {});
  }
  for (const auto& part : parts) ids.push_back(id_of(part));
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
         ((by_pieces_ || bpe_) && id == vocabulary_.unknown_id);
}

std::string Tokenizer::decode(const Ids& ids, bool keep_special_tokens, bool mark_unknown) const {
  if (!readable()) return "";
  std::vector<std::string> parts;
  for (int64_t id : ids) {
    if (mark_unknown && id == vocabulary_.unknown_id) {
      parts.push_back("\ufffd");
    } else if (const auto added = added_.find(id); added != added_.end()) {
      if (keep_special_tokens || !added->second->special) parts.push_back(added->second->text);
    } else if (vocabulary_.kind == "ids") {
      parts.push_back(std::to_string(id));
    } else if (!is_silent(id)) {
      parts.push_back(entries_[id]);
    }
  }
  std::string text = without_nul(join(parts));
  if (!vocabulary_.clean_up_spaces) return text;
  for (const std::string spaced : rules().at("cleanedUp"))
    text = replaced(text, spaced, without_trailing_space(spaced.substr(1)));
  return text;
}

std::string Tokenizer::join(const std::vector<std::string>& parts) const {
  std::string text;
  if (!by_pieces_) {
    const bool by_bytes = vocabulary_.kind == "bytes" || bpe_;
    for (const auto& part : parts) text += (by_bytes || &part == &parts[0] ? "" : " ") + part;
    return by_bytes ? as_valid_utf8(text) : text;
  }
  require(pieces_.Decode(parts, &text).ok(), SEQPORT_FAILED, "SentencePiece failed");
  if (vocabulary_.pieces) {  // a piece of the other language's model keeps its word mark
    text = replaced(text, "\u2581", " ");
    text.erase(text.find_last_not_of(' ') + 1).erase(0, text.find_first_not_of(' '));
  }
  return text;
}

}  // namespace seqport
