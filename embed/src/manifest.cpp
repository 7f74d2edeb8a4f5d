#include "manifest.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "error.h"
#include "sha256.h"

namespace seqport {
namespace {

using nlohmann::json;

constexpr int kFormatVersion = 4;
constexpr int64_t kMostTokens = 16384, kMostBeams = 64;

template <typename T>
std::optional<T> maybe(const json& object, const char* key) {
  if (!object.contains(key) || object.at(key).is_null()) return {};
  return object.at(key).get<T>();
}

// The library would convert 1e300 to an integer without a look.
void require_whole_numbers(const json& value, const std::string& key, int depth = 0) {
  const bool may_be_real = key == "length_penalty" || key == "repetition_penalty" ||
                           key == "temperature" || key == "top_p" || key.rfind("score", 0) == 0 ||
                           key == "max_error" || key == "mean_error";
  if ((value.is_number_float() && !may_be_real) || depth > 16) {
    throw std::invalid_argument("\"" + key + "\" is not of its type");
  }
  if (!value.is_structured()) return;
  for (const auto& item : value.items()) {
    require_whole_numbers(item.value(), value.is_object() ? item.key() : key, depth + 1);
  }
}

Vocabulary read_vocabulary(const json& data) {
  std::vector<AddedToken> added;
  for (const json& each : data.value("added_tokens", json::array())) {
    added.push_back(
        {each.at("id"), each.at("text"), each.at("special"), each.at("lstrip"), each.at("rstrip")});
    if (added.back().text.empty()) throw std::invalid_argument("an added token is empty");
  }
  return {data.at("kind"),
          data.at("size"),
          maybe<std::string>(data, "file"),
          maybe<std::string>(data, "pieces"),
          maybe<int64_t>(data, "unknown_id"),
          data.at("control_ids").get<Ids>(),
          added,
          maybe<int64_t>(data, "space_id"),
          data.value("clean_up_spaces", false)};
}

// Takes what it honours out of `search`.
Plan read_plan(json& search, const json& special) {
  const auto take = [&](const char* key) {
    json value = search.at(key);
    search.erase(key);
    return value;
  };
  const auto id = [](const json& x) {
    return x.is_null() ? std::optional<int64_t>() : x.get<int64_t>();
  };
  const json stopping = take("early_stopping");
  return {take("beams"),
          take("max_new_tokens"),
          take("min_new_tokens"),
          take("no_repeat_ngram_size"),
          take("length_penalty"),
          take("repetition_penalty"),
          stopping == "never"    ? Stopping::kNever
          : stopping.get<bool>() ? Stopping::kWhenFull
                                 : Stopping::kWhenNoBetter,
          take("renormalize"),
          id(take("forced_first_id")),
          id(take("forced_last_id")),
          take("suppressed_ids").get<Ids>(),
          take("suppressed_first_ids").get<Ids>(),
          take("bad_words").get<std::vector<Ids>>(),
          special.at("start"),
          special.at("end").get<Ids>(),
          special.at("before_source").get<Ids>(),
          special.at("after_source").get<Ids>()};
}

std::string first_unsupported(const json& rest) {
  const json off{{"sample", false}, {"target_prefix", json::array()}};
  for (const auto& [key, value] : rest.items()) {
    const bool for_sampling =
        key == "temperature" || key == "top_k" || key == "top_p" || key == "seed";
    if (!for_sampling && key != "n_best" && value != off.value(key, json())) return key;
  }
  return "";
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
  require(std::filesystem::file_size(path) == record.at("bytes"), SEQPORT_BAD_BUNDLE,
          path.string() + ": damaged (its size is not the manifest's)");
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

json parse_record(std::string_view content, const std::string& path, int version) {
  json data = json::parse(content);
  require(data.at("format_version") <= version, SEQPORT_UNSUPPORTED,
          path + ": its format is newer than this library reads; upgrade seqport");
  require_whole_numbers(data, "");
  return data;
}

Language language_at(const json& object, const char* key) {
  return maybe<std::string>(object, key);
}

bool contains(const Ids& ids, int64_t id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

Manifest::Manifest(const std::filesystem::path& bundle, bool checksums) : folder(bundle) {
  const auto file = folder / "manifest.json";
  blaming(file.string(), SEQPORT_BAD_BUNDLE, [&] {
    require(std::filesystem::is_regular_file(file), SEQPORT_BAD_BUNDLE,
            file.string() + ": no such file");
    json data = parse_record(FileCopy(file).bytes(), file.string(), kFormatVersion);
    for (const auto& [name, record] : data.at("files").items())
      copy_verified(files, folder, name, record, checksums);
    precision = data.at("precision");
    if (const auto found = data.value("operators", nlohmann::json()); !found.is_null())
      operators = found;
    is_careful = data.value("int8_form", nlohmann::json()) == "careful";
    prefix = data.at("prefix");
    source_lang = language_at(data, "source_lang");
    target_lang = language_at(data, "target_lang");
    if (const json& tags = data.at("languages"); !tags.is_null()) {
      tags.at("ids").get_to(languages);
      source_tag = tags.at("source_tag");
      target_tag = tags.at("target_tag");
      tag_marks = tags.value("tag_marks", tag_marks);
      before_tag = tags.value("before_tag", Ids{});
    }
    source = read_vocabulary(data.at("source_vocabulary"));
    target = read_vocabulary(data.at("target_vocabulary"));
    pad = maybe<int64_t>(data.at("special_ids"), "pad");
    source_limit = data.at("limits").at("source_tokens");
    new_token_limit = data.at("limits").at("new_tokens");
    if (data.contains("widths")) {
      heads = data["widths"].at("heads");
      widest_activation = data["widths"].at("activations");
    }
    for (const json& each : data.value("platforms", json::array())) {
      platforms.push_back({each.at("device"), each.at("hardware"),
                           maybe<std::string>(each, "kernels"), each.at("onnxruntime")});
    }
    usual = read_plan(data.at("search"), data.at("special_ids"));
    usual.n_best = data.at("search").value("n_best", 1);
    unsupported = first_unsupported(data.at("search"));
  });
  try {
    const bool sane = source_limit > int64_t(usual.after_source.size()) &&
                      source_limit <= kMostTokens && new_token_limit <= kMostTokens;
    require(sane && !usual.end.empty(), SEQPORT_BAD_BUNDLE, "its limits or end ids are unusable");
    require(source_tag != "last" || !usual.after_source.empty(), SEQPORT_BAD_BUNDLE,
            "its tag has no place");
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
  const bool named = source_lang && target_lang && source_lang != target_lang;
  return (named || !languages.empty()) && source.kind != "ids";
}

int64_t Manifest::language_id(const std::string& code) const {
  require(languages.count(code), SEQPORT_INVALID_ARGUMENT,
          "this model has no such language; manifest.json lists its codes");
  return languages.at(code);
}

Ids Manifest::source_opening(const std::string& code) const {
  Ids ids = before_tag;
  ids.push_back(language_id(code));
  return ids;
}

void Manifest::set_languages(Plan& plan, Language from, Language to) const {
  const bool from_any = !languages.empty() && source_tag != "none";
  if (!from) from = source_lang;
  if (!to) to = target_lang;
  require((from == source_lang || from_any) && (to == target_lang || !languages.empty()),
          SEQPORT_INVALID_ARGUMENT, "this bundle's languages are fixed");
  require(!from_any || (from && to), SEQPORT_INVALID_ARGUMENT,
          "this bundle is multilingual; give source_lang and target_lang");
  if (from && source_tag == "first") plan.before_source = {language_id(*from)};
  if (from && source_tag == "last") plan.after_source = {plan.after_source[0], language_id(*from)};
  if (to && target_tag == "forced") plan.forced_first_id = language_id(*to);
  if (to && target_tag == "start") plan.start = language_id(*to);
  if (to && target_tag == "source") plan.before_source = source_opening(*to);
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
