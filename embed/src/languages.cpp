#include "languages.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "error.h"
#include "lasting.h"
#include "pattern.h"
#include "text.h"

namespace seqport {
namespace {

using nlohmann::json;

constexpr size_t kLongestCode = 64;

// Formats 1 to 3 say where a tag goes. This gives the table that a newer export would have.
json table_of_formats_1_to_3(const json& manifest) {
  json table{{"source", json::object()}, {"target", json::object()}};
  for (const std::string side : {"source", "target"}) {
    if (const auto usual = optional_text_at(manifest, (side + "_lang").c_str()))
      table[side][*usual] = json::object();
  }
  const json& tags = manifest.at("languages");
  if (tags.is_null()) return table;
  const std::string source_tag = tags.at("source_tag"), target_tag = tags.at("target_tag");
  const json& after_source = manifest.at("special_ids").at("after_source");
  for (const auto& [code, id] : tags.at("ids").items()) {
    if (source_tag == "first") table["source"][code]["before_source"] = json::array({id});
    if (source_tag == "last") table["source"][code]["after_source"] = {after_source.at(0), id};
    json& target = table["target"][code];
    if (target_tag == "forced") target["forced_first_id"] = id;
    if (target_tag == "start") target["start"] = id;
    if (target_tag == "source")
      (target["before_source"] = tags.value("before_tag", json::array())).push_back(id);
  }
  if (target_tag == "source")
    table["tag_marks"] = tags.value("tag_marks", json::array({">>", "<<"}));
  return table;
}

LanguageTable::Side read_side(const json& manifest, const json& table, const std::string& name) {
  LanguageTable::Side side{name, optional_text_at(manifest, (name + "_lang").c_str()), {}};
  if (side.usual == "") side.usual.reset();
  for (const auto& [code, entry] : table.at(name).items()) {
    LanguageIds& ids = side.ids[code];
    if (has(entry, "before_source")) ids.before_source = ids_at(entry, "before_source");
    if (has(entry, "after_source")) ids.after_source = ids_at(entry, "after_source");
    ids.start = optional_integer_at(entry, "start");
    ids.forced_first_id = optional_integer_at(entry, "forced_first_id");
  }
  if (side.usual && !side.ids.count(*side.usual))
    throw std::invalid_argument("its " + name + "_lang is not among its languages");
  return side;
}

// The keys under which a code is looked up: "zh_Hans_CN" gives "zh-hans-cn", and then "zh-hans".
std::vector<std::string> alias_keys(const std::string& code) {
  // It matches the language and script of a well-formed BCP 47 tag, which are never dropped.
  static const auto& language_and_script = lasting(Pattern(R"((?x)
    ^ [a-z]{2,4} (-[a-z]{3})? (-[a-z]{4})?
    (?= (-[a-z]{2} | -[0-9]{3})?                  # region
        (-[a-z0-9]{5,8} | -[0-9][a-z0-9]{3})*     # variants
        (-[a-wyz0-9] (-[a-z0-9]{2,8})+)*          # extensions
        (-x (-[a-z0-9]{1,8})+)? \z))"));
  if (code.size() > kLongestCode) return {};
  std::string key = replaced(as_valid_utf8(code), "_", "-");
  for (char& letter : key) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  const auto kept = language_and_script.find(key);
  if (!kept) return {};
  std::vector<std::string> keys{key};
  while (keys.back().size() > kept->size())
    keys.push_back(keys.back().substr(0, keys.back().rfind('-')));
  return keys;
}

}  // namespace

LanguageTable::LanguageTable(const json& manifest) {
  const json table = integer_at(manifest, "format_version") >= 4
                         ? manifest.at("language_table")
                         : table_of_formats_1_to_3(manifest);
  source = read_side(manifest, table, "source");
  target = read_side(manifest, table, "target");
  if (has(table, "tag_marks")) table.at("tag_marks").get_to(tag_marks.emplace());
  if (has(manifest, "language_aliases")) manifest.at("language_aliases").get_to(aliases_);
}

Language LanguageTable::choose(const Side& side, const Language& asked) const {
  if (!asked || asked->empty()) {
    const auto sets_ids = [](const auto& entry) {
      const LanguageIds& ids = entry.second;
      return ids.before_source || ids.after_source || ids.start || ids.forced_first_id;
    };
    const bool is_needed = std::any_of(side.ids.begin(), side.ids.end(), sets_ids);
    require(side.usual || !is_needed || tag_marks, SEQPORT_INVALID_ARGUMENT,
            "this bundle is multilingual; give " + side.name + "_lang");
    return side.usual;
  }
  if (const Language own = own_code(side, *asked)) return own;
  require(
      side.ids.size() > 1, SEQPORT_INVALID_ARGUMENT,
      "this bundle's " + side.name + " language is fixed (" + side.usual.value_or("unnamed") + ")");
  throw Error(SEQPORT_INVALID_ARGUMENT,
              "unknown " + side.name + " language; manifest.json lists this model's codes");
}

Language LanguageTable::own_code(const Side& side, const std::string& code) const {
  if (side.ids.count(code)) return code;
  for (const std::string& key : alias_keys(code)) {
    const auto alias = aliases_.find(key);
    if (alias == aliases_.end()) continue;
    for (const std::string& own : alias->second) {
      if (side.ids.count(own)) return own;
    }
    break;  // a shorter key would stand for another script or language
  }
  return {};
}

}  // namespace seqport
