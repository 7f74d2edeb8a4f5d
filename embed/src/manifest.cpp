#include "manifest.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "error.h"
#include "sha256.h"

namespace seqport {
namespace {

using nlohmann::json;

constexpr int kFormatVersion = 4;
constexpr int64_t kMostTokens = 16384, kMostBeams = 64;

Vocabulary read_vocabulary(const json& data) {
  std::vector<AddedToken> added;
  for (const json& each : data.value("added_tokens", json::array())) {
    added.push_back({integer_at(each, "id"), each.at("text"), each.at("special"), each.at("lstrip"),
                     each.at("rstrip")});
    if (added.back().text.empty()) throw std::invalid_argument("an added token is empty");
  }
  return {data.at("kind"),
          integer_at(data, "size"),
          optional_text_at(data, "file"),
          optional_text_at(data, "pieces"),
          optional_integer_at(data, "unknown_id"),
          ids_at(data, "control_ids"),
          added,
          optional_integer_at(data, "space_id"),
          data.value("clean_up_spaces", false)};
}

// What the format takes an absent search option to be.
const json kSearchDefaults = json::parse(R"({
  "beams": 1, "max_new_tokens": 256, "min_new_tokens": 0, "no_repeat_ngram_size": 0,
  "length_penalty": 1.0, "repetition_penalty": 1.0, "early_stopping": false, "renormalize": false,
  "forced_first_id": null, "forced_last_id": null, "suppressed_ids": [],
  "suppressed_first_ids": [], "bad_words": [], "n_best": 1, "target_prefix": [], "sample": false,
  "source_lang": null, "target_lang": null, "encoder_no_repeat_ngram_size": 0
})");

const std::set<std::string> kImplemented{"beams",
                                         "max_new_tokens",
                                         "min_new_tokens",
                                         "no_repeat_ngram_size",
                                         "length_penalty",
                                         "repetition_penalty",
                                         "early_stopping",
                                         "renormalize",
                                         "forced_first_id",
                                         "forced_last_id",
                                         "suppressed_ids",
                                         "suppressed_first_ids",
                                         "bad_words",
                                         "n_best",
                                         "encoder_no_repeat_ngram_size"};
const std::set<std::string> kOnlyForSampling{"temperature", "top_k", "top_p", "seed"};

// Formats 1 to 3 have no `requires`. There, every search option that is set counts, even one that
// this library has never heard of.
void require_implemented(const json& data, const std::string& file) {
  const bool lists_them = integer_at(data, "format_version") >= 4;
  std::vector<std::string> required;
  if (lists_them) data.at("requires").get_to(required);
  for (const auto& [name, value] : data.at("search").items()) {
    const bool counts = lists_them ? kSearchDefaults.contains(name) : !kOnlyForSampling.count(name);
    if (counts && value != kSearchDefaults.value(name, json())) required.push_back(name);
  }
  for (const std::string& name : required) {
    require(kImplemented.count(name), SEQPORT_UNSUPPORTED,
            file + ": it requires " + json(name).dump() + ", which this library lacks");
  }
}

Plan read_plan(const json& data) {
  json search = integer_at(data, "format_version") >= 4 ? kSearchDefaults : json{{"n_best", 1}};
  search.update(data.at("search"));
  const json& special = data.at("special_ids");
  const json& stopping = search.at("early_stopping");
  Plan plan;
  plan.beams = integer_at(search, "beams");
  plan.max_new_tokens = integer_at(search, "max_new_tokens");
  plan.min_new_tokens = integer_at(search, "min_new_tokens");
  plan.no_repeat_ngram_size = integer_at(search, "no_repeat_ngram_size");
  plan.encoder_no_repeat_ngram_size =
      optional_integer_at(search, "encoder_no_repeat_ngram_size").value_or(0);
  plan.length_penalty = search.at("length_penalty");
  plan.repetition_penalty = search.at("repetition_penalty");
  plan.early_stopping = stopping == "never"    ? Stopping::kNever
                        : stopping.get<bool>() ? Stopping::kWhenFull
                                               : Stopping::kWhenNoBetter;
  plan.renormalize = search.at("renormalize");
  plan.forced_first_id = optional_integer_at(search, "forced_first_id");
  plan.forced_last_id = optional_integer_at(search, "forced_last_id");
  plan.suppressed_ids = ids_at(search, "suppressed_ids");
  plan.suppressed_first_ids = ids_at(search, "suppressed_first_ids");
  plan.bad_words = id_lists_at(search, "bad_words");
  plan.n_best = integer_at(search, "n_best");
  plan.start = integer_at(special, "start");
  plan.end = ids_at(special, "end");
  plan.before_source = ids_at(special, "before_source");
  plan.after_source = ids_at(special, "after_source");
  return plan;
}

void refuse_lfs_pointer(const std::filesystem::path& file) {
  const std::string pointer = "version https://git-lfs";
  std::string head(pointer.size(), '\0');
  std::ifstream(file, std::ios::binary).read(head.data(), head.size());
  require(head != pointer, SEQPORT_BAD_BUNDLE,
          file.string() +
              ": a Git LFS pointer, not the file itself; run `git lfs pull` in its repository");
}

void copy_verified(std::map<std::string, FileCopy>& files, const std::filesystem::path& folder,
                   const std::string& name, const json& record, bool checksum) {
  const bool plain =
      !name.empty() && name[0] != '.' && name.find_first_of(std::string("/\\:\0", 4)) == name.npos;
  require(plain, SEQPORT_BAD_BUNDLE,
          json(name).dump() + " is not the name of a file inside the bundle");
  const auto path = folder / name;
  require(std::filesystem::is_regular_file(path), SEQPORT_BAD_BUNDLE,
          path.string() + ": missing from the bundle");
  refuse_lfs_pointer(path);
  require(std::filesystem::file_size(path) == uintmax_t(integer_at(record, "bytes")),
          SEQPORT_BAD_BUNDLE, path.string() + ": damaged (its size is not the manifest's)");
  const FileCopy& copy = files.try_emplace(name, path).first->second;
  require(!checksum || sha256(copy.bytes()) == record.at("sha256"), SEQPORT_BAD_BUNDLE,
          path.string() + ": damaged (its SHA-256 is not the manifest's)");
  copy.page_out();
}

void require_within(const Ids& ids, const Vocabulary& vocabulary) {
  for (int64_t id : ids) {
    require(id >= 0 && id < vocabulary.size, SEQPORT_INVALID_ARGUMENT,
            "id " + std::to_string(id) + " is outside the vocabulary");
  }
}

}  // namespace

bool contains(const Ids& ids, int64_t id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

Manifest::Manifest(const std::filesystem::path& bundle, bool checksums) : folder(bundle) {
  require(folder.string().rfind("hf://", 0) != 0, SEQPORT_BAD_BUNDLE,
          folder.string() +
              ": only Python opens hf://; run `hf download OWNER/NAME --local-dir FOLDER`");
  const auto file = folder / "manifest.json";
  blaming(file.string(), SEQPORT_BAD_BUNDLE, [&] {
    require(std::filesystem::is_regular_file(file), SEQPORT_BAD_BUNDLE,
            file.string() + ": no such file");
    refuse_lfs_pointer(file);
    const json data = parse_record(FileCopy(file).bytes(), file.string(), kFormatVersion);
    require_implemented(data, file.string());
    for (const auto& [name, record] : data.at("files").items())
      copy_verified(files, folder, name, record, checksums);
    precision = data.at("precision");
    operators = optional_integer_at(data, "operators");
    is_careful = data.value("int8_form", nlohmann::json()) == "careful";
    prefix = data.at("prefix");
    languages = LanguageTable(data);
    is_multilingual = has(data, "languages") || languages.source.ids.size() > 1;
    is_prose = data.value("prose", true);
    source = read_vocabulary(data.at("source_vocabulary"));
    target = read_vocabulary(data.at("target_vocabulary"));
    pad = optional_integer_at(data.at("special_ids"), "pad");
    source_limit = integer_at(data.at("limits"), "source_tokens");
    new_token_limit = integer_at(data.at("limits"), "new_tokens");
    if (data.contains("widths")) {
      heads = integer_at(data.at("widths"), "heads");
      widest_activation = integer_at(data.at("widths"), "activations");
    }
    for (const json& each : data.value("platforms", json::array())) {
      platforms.push_back({each.at("device"), each.at("hardware"),
                           optional_text_at(each, "kernels"), each.at("onnxruntime")});
    }
    usual = read_plan(data);
    if (has(data, "usual")) {
      const json& measured = data.at("usual");
      usual_output = {measured.at("score"), measured.at("length_ratio"),
                      measured.value("length_spread", 1.0)};
    }
  });
  try {
    const bool sane = source_limit > int64_t(usual.after_source.size()) &&
                      source_limit <= kMostTokens && new_token_limit <= kMostTokens;
    require(sane && !usual.end.empty(), SEQPORT_BAD_BUNDLE, "its limits or end ids are unusable");
    admit(usual);
  } catch (const Error& error) {
    throw Error(SEQPORT_BAD_BUNDLE, file.string() + ": " + error.what());
  }
}

std::string_view Manifest::read(const std::string& name) const {
  require(files.count(name), SEQPORT_BAD_BUNDLE,
          folder.string() + ": " + name + " is not among its files");
  return files.at(name).bytes();
}

bool Manifest::translates() const {
  const Language &from = languages.source.usual, &to = languages.target.usual;
  return ((from && to && from != to) || is_multilingual) && is_prose && source.kind != "ids";
}

void Manifest::set_languages(Plan& plan, const Language& from, const Language& to) const {
  const auto choose = [&](const LanguageTable::Side& side, const Language& asked) {
    const Language code = languages.choose(side, asked);
    if (!code) return code;
    const LanguageIds& ids = side.ids.at(*code);
    if (ids.before_source) plan.before_source = *ids.before_source;
    if (ids.after_source) plan.after_source = *ids.after_source;
    if (ids.start) plan.start = *ids.start;
    if (ids.forced_first_id) plan.forced_first_id = ids.forced_first_id;
    return code;
  };
  plan.source_lang = choose(languages.source, from);
  plan.target_lang = choose(languages.target, to);
}

void Manifest::admit(const Plan& plan) const {
  const auto rule = [](bool holds, const std::string& text) {
    require(holds, SEQPORT_INVALID_ARGUMENT, text);
  };
  rule(plan.beams >= 1 && plan.beams <= kMostBeams, "beams must be from 1 to 64");
  rule(plan.max_new_tokens >= 1 && plan.max_new_tokens <= new_token_limit,
       "max_new_tokens must be from 1 to " + std::to_string(new_token_limit));
  rule(plan.n_best >= 1 && plan.n_best <= plan.beams,
       "n_best must be from 1 to the number of beams");
  rule(plan.min_new_tokens >= 0, "min_new_tokens must be at least 0");
  rule(plan.no_repeat_ngram_size >= 0, "no_repeat_ngram_size must be at least 0");
  rule(plan.encoder_no_repeat_ngram_size <= 0 || source.size == target.size,
       "encoder_no_repeat_ngram_size needs one vocabulary on both sides");
  rule(std::abs(plan.length_penalty) <= 10, "length_penalty must be from -10 to 10");
  rule(plan.repetition_penalty >= 1e-6 && plan.repetition_penalty <= 1e6,
       "repetition_penalty must be from 1e-6 to 1e6");
  const Ids single{plan.start, plan.forced_first_id.value_or(0), plan.forced_last_id.value_or(0)};
  for (const Ids& ids : {single, plan.end, plan.suppressed_ids, plan.suppressed_first_ids})
    require_within(ids, target);
  for (const Ids& ids : {plan.before_source, plan.after_source, Ids{pad.value_or(0)}})
    require_within(ids, source);
  for (const Ids& word : plan.bad_words) {
    rule(!word.empty(), "a bad word must have an id");
    require_within(word, target);
  }
}

}  // namespace seqport
