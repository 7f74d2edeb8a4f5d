// A bundle's manifest.json, and a verified copy of the files that it lists.
// docs/bundle.md specifies it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "languages.h"
#include "platform.h"
#include "records.h"
#include "snapshot.h"

namespace seqport {

// Found in text before the rest is tokenized.
struct AddedToken {
  int64_t id;
  std::string text;
  bool special, lstrip, rstrip;
};

struct Vocabulary {
  std::string kind;
  int64_t size;
  std::optional<std::string> file, pieces;
  std::optional<int64_t> unknown_id;
  Ids control_ids;
  std::vector<AddedToken> added_tokens;
  std::optional<int64_t> space_id;
  bool clean_up_spaces;
};

enum class Stopping { kWhenNoBetter, kWhenFull, kNever };

// All that decides a search: the options, and the special ids for its languages.
struct Plan {
  int64_t beams, max_new_tokens, min_new_tokens, no_repeat_ngram_size;
  int64_t encoder_no_repeat_ngram_size;
  double length_penalty, repetition_penalty;
  Stopping early_stopping;
  bool renormalize;
  std::optional<int64_t> forced_first_id, forced_last_id;
  Ids suppressed_ids, suppressed_first_ids;
  std::vector<Ids> bad_words;

  int64_t start;
  Ids end, before_source, after_source;
  bool keep_special_tokens = false;
  int64_t n_best = 1;
  Language source_lang, target_lang;  // as the model spells them
};

// How a model translates ordinary sentences, which the checks hold its outputs to.
struct Usual {
  double score, length_ratio, length_spread;
};

struct Manifest {
  Manifest(const std::filesystem::path& folder, bool checksums);

  // The content of one of the bundle's files, as it was at opening.
  std::string_view read(const std::string& name) const;
  std::string path(const std::string& name) const { return (folder / name).string(); }
  // Whether it takes text, and names two languages or lets a call choose them.
  bool translates() const;
  // Puts in `plan` the languages that a call names, or else the defaults, and their ids.
  void set_languages(Plan& plan, const Language& source, const Language& target) const;
  // Throws if this model cannot honour `plan`.
  void admit(const Plan& plan) const;

  std::filesystem::path folder;
  std::string precision, prefix;
  LanguageTable languages;
  bool is_multilingual, is_prose;
  Vocabulary source, target;
  std::optional<int64_t> pad;
  bool is_careful = false;           // the form of int8 that may keep layers in fp32
  std::optional<int64_t> operators;  // the version of the kernels that may run its functions
  int64_t source_limit, new_token_limit;
  int64_t heads = 64, widest_activation = 32768;  // these cover any bundle that does not say
  std::vector<Platform> platforms;                // that it was verified on
  Plan usual;
  std::optional<Usual> usual_output;
  std::map<std::string, FileCopy> files;
};

bool contains(const Ids& ids, int64_t id);

}  // namespace seqport
